"""The learning method of thesis §5.3 and of the 2011 paper. It needs no pose."""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch.nn.functional import normalize

from facenet3d.core.ranges import NOT_EMPTY, Positive, one_of
from facenet3d.geometry.mesh import MeshBatch, gather_rows
from facenet3d.stages.faces import LocatedFaces
from facenet3d.stages.midplane.fitting import Evidence, fit_plane
from facenet3d.stages.midplane.plane import Midplane
from facenet3d.stages.needs import Models, Needs
from facenet3d.stages.regions.components import Components, components_of, pairs_of
from facenet3d.stages.regions.protocol import MODELS, SURE, RegionDetector

ModelNames = Annotated[tuple[Annotated[str, one_of(MODELS)], ...], NOT_EMPTY]
FEWEST_POINTS = 10
#: The region models know faces in mm. They get each as if it were this wide, whatever its unit and age.
NOMINAL_WIDTH_MM = 78.0
_CANDIDATES = 24
# A component of fewer points has less say: its centre is less sure, and false ones are mostly small.
_AMPLE_POINTS = 50


def face_components(detector: RegionDetector, meshes: MeshBatch) -> Components:
    """Of crops whose unit is the face width. The components are in nominal mm."""
    sample, scores = detector(meshes.with_vertices(meshes.vertices * NOMINAL_WIDTH_MM))
    return components_of(sample, scores > SURE)


def _useful(detector: RegionDetector, components: Components, models: tuple[str, ...]) -> Evidence:
    """What the trees take for useful singles and pairs, with the most certain first."""
    chosen = [MODELS.index(name) for name in models]
    large, centres = components.count >= FEWEST_POINTS, components.centre / NOMINAL_WIDTH_MM
    say = (components.count / _AMPLE_POINTS).clamp_max(1) * large
    singles = detector.singles.own_probability(components.single_features())
    pairs = detector.pairs.own_probability(components.pair_features())
    singles, pairs = singles * (singles > 0.5) * say, pairs * (pairs > 0.5) * torch.minimum(*pairs_of(say))
    first, second = pairs_of(centres)
    centres, singles, first, second, pairs = (
        x[:, chosen].flatten(1, 2) for x in (centres, singles, first, second, pairs)
    )
    every = Evidence.of(centres, singles, (first, second), pairs)
    sure, order = (each[:, :_CANDIDATES] for each in every.weights.sort(dim=1, descending=True, stable=True))
    return Evidence(gather_rows(every.centres, order), gather_rows(every.directions, order), sure)


def ransac(evidence: Evidence, inlier: float) -> Midplane:
    """Tries every smallest sample, one pair or three centres, so that nothing is left to chance."""
    centres, present = evidence.centres, evidence.weights > 0
    a, b, c = torch.combinations(torch.arange(centres.shape[1], device=centres.device), 3).T
    spanned = torch.linalg.cross(centres[:, b] - centres[:, a], centres[:, c] - centres[:, a])
    normals = torch.cat([evidence.directions, normalize(spanned, dim=-1)], 1)
    usable = torch.cat([present, present[:, a] & present[:, b] & present[:, c]], 1) & normals.any(-1)
    misses = torch.hypot(*evidence.misses(normals, (normals * torch.cat([centres, centres[:, a]], 1)).sum(-1)))
    # A pair agrees in three ways, a single point in one.
    say = evidence.weights * (1 + 2 * evidence.directions.any(-1))
    support = ((1 - (misses / inlier).square()).clamp_min(0) * say[:, None]).sum(2)
    plane = fit_plane(evidence.weighted(gather_rows(misses, support.where(usable, -1).argmax(1)) < inlier))
    return fit_plane(
        evidence.weighted(torch.hypot(*evidence.misses(plane.normal[:, None], plane.offset[:, None]))[:, 0] < inlier)
    )


@dataclass(frozen=True)
class LearningPlane:
    """`midplane=learning`: regions of landmarks, the single and pair trees, and RANSAC."""

    #: The landmark models that have a say. The thesis leaves out those that a cleft moves.
    landmarks: ModelNames = ("en", "se", "gn")
    #: In face widths: a component that misses the plane by more is a false positive.
    inlier: Positive = 0.06

    needs = Needs(regions=True)

    def detector(self, models: Models) -> RegionDetector:
        assert models.regions is not None
        return models.regions

    def of_meshes(self, meshes: MeshBatch, models: Models) -> Midplane:
        detector = self.detector(models)
        return ransac(_useful(detector, face_components(detector, meshes), self.landmarks), self.inlier)

    def __call__(self, faces: LocatedFaces, models: Models) -> Midplane:
        return self.of_meshes(faces.surface.meshes, models)
