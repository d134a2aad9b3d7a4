"""How one result compares with its truth. Only what a user gets in a `Result` is used."""

from collections.abc import Iterable
from itertools import tee
from typing import Any

import numpy as np
import torch
from scipy.spatial import KDTree
from tqdm import tqdm

from facenet3d.core import anatomy
from facenet3d.core.anatomy import Part
from facenet3d.core.result import Mesh, Result, Surfaces
from facenet3d.data.cases import Case
from facenet3d.data.label_checks import distances_to
from facenet3d.evaluation.reference import reference_of
from facenet3d.formats.truth import Truth
from facenet3d.geometry.mesh import area_vectors
from facenet3d.geometry.topology import unique_edges
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.stages.ranking.protocol import SeverityRanker

Row = dict[str, Any]

#: A result with a mean landmark error above this is wrong.
WRONG_MM = 3.0
#: A face counts as found when it did not fail and its mean landmark error is below this.
FOUND_MM = 5.0
#: A crop keeps the face when it holds these shares of face with forehead, and of the ears.
KEPT_FACE, KEPT_EARS = 0.98, 0.9
#: A crop is clean with less than this area of clothes and hands.
CLEAN_MM2 = 100.0
#: The scan covers a template vertex that is this near, whatever the vertex's own flag says.
COVERED_MM = 2.0
_NOSE_AND_LIP = [anatomy.POINTS[k] for k in anatomy.indices("prn sn ls sto al ac sbal cph ch")]
#: Correspondence counts where the true point is this near the scan: not under hair or beyond the rim.
BARE_MM = 1.0
_SAME_PLACE_MM = 0.01
_SMALLEST_EAR_MM2 = 100.0


def folds(mesh: Mesh) -> int:
    """The edges whose two triangles face more than 120° apart, as a flipped triangle's do."""
    faces = torch.from_numpy(mesh.faces)
    normals = torch.nn.functional.normalize(area_vectors(torch.from_numpy(mesh.vertices)[faces]), dim=1)
    edges, face_edges = unique_edges(faces)
    sums = normals.new_zeros(len(edges), 3).index_add_(0, face_edges.flatten(), normals.repeat_interleave(3, 0))
    return int(((sums.norm(dim=1) < 1) & (torch.bincount(face_edges.flatten()) == 2)).sum())


def _crop_scores(surfaces: Surfaces, centres: np.ndarray, areas_mm2: np.ndarray, parts: np.ndarray) -> dict[str, Any]:
    crop = KDTree(surfaces.face.vertices[surfaces.face.faces].mean(1))
    kept = np.isfinite(crop.query(centres, distance_upper_bound=_SAME_PLACE_MM)[0])
    whole, left = (np.bincount(parts, areas_mm2 * chosen, len(Part)) for chosen in (1, kept))
    face, foreign = left[Part.FACE] / whole[Part.FACE], left[Part.CLOTHING :].sum()
    ears = left[Part.EAR] / whole[Part.EAR] if whole[Part.EAR] > _SMALLEST_EAR_MM2 else 1.0
    return {
        "face_kept": face,
        "ears_kept": ears,
        "foreign_mm2": foreign,
        "crop_whole": bool(face >= KEPT_FACE and ears >= KEPT_EARS),
        "crop_clean": bool(foreign < CLEAN_MM2),
    }


def _landmark_scores(result: Result, truth: Truth, mm_per_unit: float) -> Row:
    errors = {
        name: float(np.linalg.norm(found - truth.landmarks[name])) * mm_per_unit
        for name, found in result.landmarks.items()
        if found is not None and name in truth.landmarks
    }
    if not errors:
        return {}
    excess = {name: error / (result.uncertainty_mm[name] or np.nan) for name, error in errors.items()}
    groups = {
        "landmark_mm": anatomy.STANDARD,
        "nose_and_lip_mm": _NOSE_AND_LIP,
        "added_landmark_mm": errors.keys() - set(anatomy.STANDARD),
    }
    row: Row = {
        key: np.mean(some) for key, names in groups.items() if (some := [errors[n] for n in errors if n in names])
    }
    row["missed_landmarks"] = len(truth.landmarks.keys() & result.landmarks.keys()) - len(errors)
    row["inside_uncertainty"] = np.mean([each <= 1 for each in excess.values()])
    return (
        row
        | {f"error:{name}": error for name, error in errors.items()}
        | {f"excess:{name}": each for name, each in excess.items()}
    )


def measure_scores(result: Result, true_values: dict[str, float]) -> Row:
    row: Row = {}
    inside, values = [], result.measures | {"severity": result.severity}
    for name, true in true_values.items():
        if (value := values[name]) is not None:
            low, high = result.intervals.get(name, (value, value))
            row |= {f"value:{name}": value, f"true:{name}": true}
            if high > low:  # Without a cleft, its width is exactly 0. An uncalibrated measure has no interval.
                inside.append(low <= true <= high)
                row |= {
                    f"excess:{name}": abs(value - true) / max(high - value, value - low),
                    f"inside:{name}": inside[-1],
                }
    return row | ({"inside_interval": np.mean(inside)} if inside else {})


def surface_scores(result: Result, dense: dict[str, np.ndarray], mm_per_unit: float) -> Row:
    surfaces = result.surfaces
    assert surfaces is not None
    gaps = distances_to(surfaces.face, surfaces.registered.vertices)
    row: Row = {"unfolded": folds(surfaces.registered) == 0}
    if surfaces.on_surface.any():
        row["surface_mm"] = gaps[gaps < COVERED_MM].mean()
        if "correspondence" in dense:
            true = result.in_face_frame(dense["correspondence"])
            miss = np.linalg.norm(true - surfaces.registered.vertices, axis=1)
            if (bare := distances_to(surfaces.face, true) < BARE_MM).any():
                row["correspondence_mm"] = miss[bare].mean()
    if "triangle_parts" in dense:
        centres, areas, parts = (dense[f"triangle_{name}"] for name in ("centres", "areas", "parts"))
        row |= _crop_scores(surfaces, result.in_face_frame(centres), areas * mm_per_unit**2, parts)
    return row


def score(result: Result, case: Case, ranker: SeverityRanker) -> Row:
    """One row of figures; a figure is missing where the truth or the result lacks what it needs."""
    truth, ok = case.truth, result.status == "ok"
    row: Row = {"scan": case.name, "status": result.status, "reason": result.reason, "ok": ok}
    row |= {
        "subject": case.subject,
        "mesh_digest": case.mesh_digest,
        "cleft_type": result.cleft_type,
        "cleft_side": result.cleft_side,
        "severity": result.severity,
    }
    row |= {"true_type": truth.cleft_type, "true_side": truth.cleft_side, "true_severity": truth.severity}
    row["type_right"] = truth.cleft_type and truth.cleft_type == result.cleft_type
    row["side_right"] = truth.cleft_side and truth.cleft_side == result.cleft_side
    if case.has_face and result.plane and result.mm_per_unit:
        row |= _landmark_scores(result, truth, result.mm_per_unit) | surface_scores(
            result, truth.dense, result.mm_per_unit
        )
        if truth.plane:
            row["plane_deg"] = np.degrees(np.arccos(min(abs(result.plane.normal @ truth.plane.normal), 1)))
        if truth.landmarks and result.severity is not None:
            if reference := reference_of(result, truth):
                row |= measure_scores(result, reference.with_severity(ranker))
            else:
                row["note"] = "its measures are left out, since what was found lies far from the labels or their plane"
    row["found"] = bool(result.mm_per_unit and row.get("landmark_mm", 0) < FOUND_MM) if case.has_face else None
    row["wrong_and_ok"] = bool(ok and (not case.has_face or row.get("landmark_mm", 0) > WRONG_MM))
    return row | {f"quality:{name}": value for name, value in result.quality.items()}


def score_cases(pipeline: Pipeline, cases: Iterable[Case]) -> list[Row]:
    ahead, behind = tee(cases)
    results = tqdm(pipeline.stream(case.annotated for case in ahead), "evaluating", unit="scan")
    return [score(result, case, pipeline.stages.ranker) for result, case in zip(results, behind, strict=True)]
