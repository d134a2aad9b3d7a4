"""The eye-nose triangle of thesis §5.4: two inner eye corners and a nose tip give the pose."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.core import anatomy
from facenet3d.geometry.closest import dot
from facenet3d.geometry.mesh import MeshBatch, gather_rows
from facenet3d.geometry.transforms import Similarity
from facenet3d.stages.landmarks.pose import unit_face_from_three
from facenet3d.stages.regions.components import Components, components_of
from facenet3d.stages.regions.protocol import MODELS, SURE, RegionDetector

# T_score, and the fewest points of a region. Where they found no triangle, the thesis turned the scan by hand.
# Here lower bars propose more, and the face detector chooses.
_BARS, _TRIANGLES = ((SURE, 50), (0.7, 25), (0.15, 50)), 2
# The folds of a blanket make many regions that are larger than the true ones. Beyond this, size is no merit.
_KEPT, _AMPLE_POINTS = 32, 150
# From a newborn's to the largest adult's, with room for the regions' error.
_EYE_TO_EYE_MM, _EYE_TO_NOSE_MM = (14.0, 60.0), (16.0, 75.0)
# How unlike the two eye regions' sizes, and their distances from the nose, may be: logarithms of ratios.
_UNLIKE_SIZES, _UNLIKE_DISTANCES = 1.6, 0.3


def _best_triangles(regions: Components, fewest_points: int) -> tuple[Float[Tensor, "B C 3 3"], Bool[Tensor, "B C"]]:
    """Right eye, left eye and nose, and whether they pass the tests. `regions` are the eye's and the nose's."""
    right, left, tip = torch.cartesian_prod(*[torch.arange(_KEPT, device=regions.count.device)] * 3).T

    def corners(values: Tensor) -> Float[Tensor, "B triangles 3 ..."]:
        return torch.stack([values[:, 0, right], values[:, 0, left], values[:, 1, tip]], 2)

    sizes, points, normals = corners(regions.count), corners(regions.centre), corners(regions.normal)
    across, *down = (points - points.roll(-1, 2)).norm(dim=-1).unbind(2)
    unlike_sizes = (sizes[..., 0].log1p() - sizes[..., 1].log1p()).abs()
    unlike_distances = (down[0].log1p() - down[1].log1p()).abs()
    # With right and left the right way round, the triangle faces the way that the nose tip does.
    forward = torch.linalg.cross(points[:, :, 2] - points[:, :, 0], points[:, :, 1] - points[:, :, 0])
    facing = dot(normalize(forward, dim=-1), normals[:, :, 2])
    passes = (sizes.amin(2) >= fewest_points) & (facing > 0.2)
    passes &= (unlike_sizes < _UNLIKE_SIZES) & (unlike_distances < _UNLIKE_DISTANCES)
    for length, (least, most) in ((across, _EYE_TO_EYE_MM), (down[0], _EYE_TO_NOSE_MM), (down[1], _EYE_TO_NOSE_MM)):
        passes &= (length > least) & (length < most)

    merit = sizes.clamp_max(_AMPLE_POINTS).log1p().sum(2) - unlike_sizes - 6 * unlike_distances
    best = merit.where(passes, -1).sort(dim=1, descending=True, stable=True).indices[:, :_TRIANGLES]
    return gather_rows(points, best), passes.gather(1, best)


def eye_nose_poses(detector: RegionDetector, meshes: MeshBatch) -> tuple[Similarity, Bool[Tensor, "B C"]]:
    """Transforms (B, C) from scans in mm to the unit face, and which of them come from a triangle."""
    sample, scores = detector(meshes)
    scores = scores[:, [MODELS.index("en"), MODELS.index("prn")]]
    found = [_best_triangles(components_of(sample, scores > least, _KEPT), fewest) for least, fewest in _BARS]
    points, passes = (torch.cat(each, 1) for each in zip(*found, strict=True))
    usual = points.new_tensor(anatomy.unit_points("en prn"))
    return unit_face_from_three(points.where(passes[..., None, None], usual), "en prn"), passes
