"""The measures that a scan gives with true landmarks and a true plane in place of the found ones."""

import numpy as np
import torch

from facenet3d import anatomy
from facenet3d.formats.truth import Truth
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.measures.asymmetry import measure_asymmetry
from facenet3d.measures.catalogue import MEASURES, Face, needed_landmarks
from facenet3d.measures.lip_gap import lip_gap
from facenet3d.midplane.plane import Midplane
from facenet3d.models.ranker import Ranker
from facenet3d.ranking.features import rank_features
from facenet3d.result import Plane, Result
from facenet3d.stages.locate import face_surface

# The landmarks that a cleft leaves in place.
_PAIRS, _MIDLINE = ("en", "ex", "t"), ("n", "se", "g", "pg", "gn")


def plane_of(landmarks: dict[str, np.ndarray]) -> Plane | None:
    """Across the pairs and through their middles and the midline points; None with fewer than two pairs."""
    pairs = np.array(
        [[landmarks[f"{n}_r"], landmarks[f"{n}_l"]] for n in _PAIRS if {f"{n}_r", f"{n}_l"} <= landmarks.keys()]
    )
    if len(pairs) < 2:
        return None
    across = (pairs[:, 1] - pairs[:, 0]).sum(0)
    normal = across / np.linalg.norm(across)
    middles = [*pairs.mean(1), *(landmarks[name] for name in _MIDLINE if name in landmarks)]
    return Plane(normal, float(np.mean(middles, 0) @ normal))


def _sides(cleft_type: str | None, cleft_side: str | None) -> list[bool]:
    return [cleft_type == "bilateral" or cleft_side == side for side in ("right", "left")]


@torch.inference_mode()
def reference_measures(result: Result, truth: Truth, ranker: Ranker) -> dict[str, float]:
    """Those whose landmarks the truth holds. Severity needs all of them, and the cleft's true extent."""
    assert result.surfaces is not None and result.plane is not None
    width, plane = result.surfaces.face_width, truth.plane or plane_of(truth.landmarks)

    def unit(points: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(points / width).float()

    normal, d = plane or result.plane
    start, end = unit(result.in_face_frame(np.array([d * normal, (d + 1) * normal])))
    normal_in_face = torch.nn.functional.normalize((end - start) * (end - start)[0].sign(), dim=0)
    to_face = Midplane(normal_in_face[None], (normal_in_face @ start)[None]).face_frame()

    known = result.face_landmarks | {name: result.in_face_frame(point) for name, point in truth.landmarks.items()}
    points = to_face(unit(np.array([[known.get(name, np.full(3, np.nan)) for name in anatomy.LANDMARKS]])))
    crop = MeshBatch.pack([unit(result.surfaces.face.vertices)], [torch.from_numpy(result.surfaces.face.faces)])
    cleft = (
        _sides(truth.cleft_type, truth.cleft_side) if truth.cleft_type else _sides(result.cleft_type, result.cleft_side)
    )
    face = Face(points, torch.tensor([cleft]), measure_asymmetry(face_surface(crop), to_face, points))

    values = {
        name: float(measure.of(face)) * (width if name.endswith("_mm") else 1)
        for name, measure in MEASURES.items()
        if needed_landmarks(name) <= truth.landmarks.keys() and (plane or not measure.uses_plane)
    }
    if "cleft_extent" in truth.dense:
        features = rank_features(
            face, lip_gap(to_face.move(crop), points), torch.from_numpy(truth.dense["cleft_extent"])[None]
        )
        values["severity"] = float(ranker.severity(features.to(ranker.reference.device)))
    return {name: value for name, value in values.items() if np.isfinite(value)}
