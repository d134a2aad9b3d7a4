"""The learning method of thesis §5.3 and of the 2011 paper. It needs no pose."""

import torch
from torch.nn.functional import normalize

from facenet3d.geometry.mesh import MeshBatch, gather_rows
from facenet3d.midplane.fitting import Evidence, fit_plane
from facenet3d.midplane.plane import Midplane
from facenet3d.regions.components import Components, components_of, pairs_of
from facenet3d.regions.detectors import MODELS, SURE, Detector

#: The landmark models that have a say. The thesis leaves out those that a cleft moves.
THESIS_MODELS, MODELS_2011 = ("en", "se", "gn"), ("n", "prn", "sn", "ls", "sto", "li", "gn", "en", "ex", "ac", "ch")
FEWEST_POINTS = 10
#: The region models know faces in mm. They get each as if it were this wide, whatever its unit and age.
NOMINAL_WIDTH_MM = 78.0
#: In face widths: a component that misses the plane by more is a false positive.
INLIER = 0.06
_CANDIDATES = 24
# A component of fewer points has less say: its centre is less sure, and false ones are mostly small.
_AMPLE_POINTS = 50


def face_components(detector: Detector, meshes: MeshBatch) -> Components:
    """Of crops whose unit is the face width. The components are in nominal mm."""
    sheet, scores = detector(meshes.with_vertices(meshes.vertices * NOMINAL_WIDTH_MM))
    return components_of(sheet, scores > SURE)


def _useful(detector: Detector, components: Components, models: tuple[str, ...]) -> Evidence:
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


def ransac(evidence: Evidence) -> Midplane:
    """Tries every smallest sample, one pair or three centres, so that nothing is left to chance."""
    centres, present = evidence.centres, evidence.weights > 0
    a, b, c = torch.combinations(torch.arange(centres.shape[1], device=centres.device), 3).T
    spanned = torch.linalg.cross(centres[:, b] - centres[:, a], centres[:, c] - centres[:, a])
    normals = torch.cat([evidence.directions, normalize(spanned, dim=-1)], 1)
    usable = torch.cat([present, present[:, a] & present[:, b] & present[:, c]], 1) & normals.any(-1)
    misses = torch.hypot(*evidence.misses(normals, (normals * torch.cat([centres, centres[:, a]], 1)).sum(-1)))
    # A pair agrees in three ways, a single point in one.
    say = evidence.weights * (1 + 2 * evidence.directions.any(-1))
    support = ((1 - (misses / INLIER).square()).clamp_min(0) * say[:, None]).sum(2)
    plane = fit_plane(evidence.weighted(gather_rows(misses, support.where(usable, -1).argmax(1)) < INLIER))
    return fit_plane(
        evidence.weighted(torch.hypot(*evidence.misses(plane.normal[:, None], plane.offset[:, None]))[:, 0] < INLIER)
    )


def learned_plane(detector: Detector, meshes: MeshBatch, models: tuple[str, ...]) -> Midplane:
    return ransac(_useful(detector, face_components(detector, meshes), models))
