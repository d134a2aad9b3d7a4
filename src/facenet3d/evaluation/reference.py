"""The measures that a scan gives with true landmarks and a true plane in place of the found ones."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.core.result import GRIDS, Plane, Result
from facenet3d.data.label_checks import ASTRAY, label_misses
from facenet3d.formats.truth import Truth
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.stages.faces import face_surface
from facenet3d.stages.measures.asymmetry import GridAsymmetry
from facenet3d.stages.measures.catalogue import MEASURES, Face, needed_landmarks
from facenet3d.stages.measures.grid import PATCHES
from facenet3d.stages.measures.lip_gap import lip_gap
from facenet3d.stages.measures.protocol import Asymmetry
from facenet3d.stages.midplane.plane import Midplane
from facenet3d.stages.ranking.features import rank_features
from facenet3d.stages.ranking.protocol import SeverityRanker

# The landmarks that a cleft leaves in place.
_PAIRS, _MIDLINE = ("en", "ex", "t"), ("n", "se", "g", "pg", "gn")
_LEAST_PLANE_COSINE = 0.7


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


def _is_of_the_same_face(result: Result, truth: Truth, plane: Plane) -> bool:
    """Whether the result's crop holds the nose and lip that the truth means."""
    assert result.plane and result.face_width
    misses = label_misses(result, truth.landmarks)
    bounds = [misses[name] for name in needed_landmarks("pd_mm") & misses.keys()]
    origin = result.in_scan_frame(np.zeros(3))
    aside = np.linalg.norm(result.in_face_frame(origin + plane.normal * (plane.d - plane.normal @ origin)))
    return bool(
        max([np.mean([*misses.values()] or 0), aside / result.face_width, *bounds]) < ASTRAY
        and abs(plane.normal @ result.plane.normal) > _LEAST_PLANE_COSINE
    )


@dataclass(frozen=True)
class Reference:
    #: Those whose landmarks the truth holds.
    measures: dict[str, float]
    #: The ranker's. They need every landmark, and the cleft's true extent.
    features: Tensor | None

    def with_severity(self, ranker: SeverityRanker) -> dict[str, float]:
        if self.features is None:
            return self.measures
        held = ranker.state_dict().values() if isinstance(ranker, torch.nn.Module) else ()
        with torch.inference_mode():
            features = self.features.to(next(iter(held), self.features).device)
            return self.measures | {"severity": float(ranker.severity(features))}


@torch.inference_mode()
def reference_of(result: Result, truth: Truth) -> Reference | None:
    """It is measured on the result's crop, so there is none if the result lies far from the truth."""
    assert result.surfaces is not None and result.plane is not None
    width, plane = result.surfaces.face_width, truth.plane or plane_of(truth.landmarks)
    if not _is_of_the_same_face(result, truth, plane or result.plane):
        return None

    def unit(points: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(points / width).float()

    normal, d = plane or result.plane
    start, end = unit(result.in_face_frame(np.array([d * normal, (d + 1) * normal])))
    normal_in_face = torch.nn.functional.normalize((end - start) * (end - start)[0].sign(), dim=0)
    to_face = Midplane(normal_in_face[None], (normal_in_face @ start)[None]).face_frame()

    known = result.face_landmarks | {name: result.in_face_frame(point) for name, point in truth.landmarks.items()}
    points = to_face(unit(np.array([[known.get(name, np.full(3, np.nan)) for name in anatomy.LANDMARKS]])))
    crop = MeshBatch.pack([unit(result.surfaces.face.vertices)], [torch.from_numpy(result.surfaces.face.faces)])
    finding = truth if truth.cleft_type else result
    cleft = [finding.has_cleft(side) for side in ("right", "left")]
    if needed_landmarks("pd_mm") <= known.keys():
        asymmetry = GridAsymmetry()(face_surface(crop), to_face, points)
    else:
        asymmetry = Asymmetry(torch.full((1, len(GRIDS), PATCHES, PATCHES), torch.nan), *torch.full((3, 1), torch.nan))
    face = Face(points, torch.tensor([cleft]), asymmetry)

    values = {
        name: float(measure.of(face)) * (width if name.endswith("_mm") else 1)
        for name, measure in MEASURES.items()
        if needed_landmarks(name) <= truth.landmarks.keys()
        and (plane or not measure.uses_plane)
        and (finding.cleft_type != "undetermined" or not measure.uses_cleft_type)
    }
    features = None
    if "cleft_extent" in truth.dense:
        extent = torch.from_numpy(truth.dense["cleft_extent"])[None]
        features = rank_features(face, lip_gap(to_face.move(crop), points), extent)
    return Reference(
        {name: value for name, value in values.items() if np.isfinite(value)},
        features if features is not None and features.isfinite().all() else None,
    )
