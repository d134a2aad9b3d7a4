"""The asymmetry measures of thesis chapters 7 and 8, on an even sample of the scan itself."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.geometry.closest import Surface
from facenet3d.geometry.curvature import curvatures, sharpest_turn_deg
from facenet3d.geometry.mesh import MeshBatch, take, vertex_normals
from facenet3d.geometry.neighbours import neighbour_search
from facenet3d.geometry.sampling import sample_surface
from facenet3d.geometry.transforms import Similarity, mirror
from facenet3d.measures.grid import Area, angle_difference_deg, difference, radius_difference

_POINTS = 49_000
# Curvature, creases and PD use every seventh point: about 1.1 mm apart on an adult and 0.7 on an infant.
_COARSE_STRIDE, _CURVATURE_NEIGHBOURS, _CREASE_NEIGHBOURS = 7, 10, 5
#: Eq. 7.4's threshold.
SHARP_EDGE_DEG = 30.0
# The sample covers this much more than the two areas, so that no triangle at their edge is missed.
_MARGIN = 0.06


@dataclass(frozen=True)
class Asymmetry:
    """Lengths are on the unit face."""

    grid: Float[Tensor, "B 4 rows columns"]  # RD, AD, CD, ED from bridge to mouth; NaN where a patch is empty
    pd: Float[Tensor, " B"]
    rd: Float[Tensor, " B"]
    ad_deg: Float[Tensor, " B"]


def _central(meshes: MeshBatch, areas: tuple[Area, ...]) -> MeshBatch:
    def limit(values: list[Tensor]) -> Tensor:
        return take(torch.cat(values, 1).amax(1), meshes.vertex_owner) + _MARGIN

    x, y, z = meshes.vertices.unbind(1)
    near = (
        (y < limit([a.top for a in areas])) & (-y < limit([-a.bottom for a in areas])) & (-z < limit([-areas[0].back]))
    )
    near &= x.abs() < limit([1.2 * a.half_angle for a in areas])
    return meshes.select(~meshes.all_corners(~near))[0]


def measure_asymmetry(surface: Surface, face_from_unit: Similarity, landmarks: Float[Tensor, "B K 3"]) -> Asymmetry:
    """`landmarks` are in the face frame. Every point stands for the same area, so plain means are by area."""
    inner, outer = Area.nose_and_upper_lip(landmarks), Area.bridge_to_mouth(landmarks)
    meshes = _central(face_from_unit.move(surface.meshes), (inner, outer))
    sample = sample_surface(meshes, _POINTS)
    points = sample.points
    normals = normalize(sample.interpolate(meshes, vertex_normals(meshes.vertices, meshes.faces)), dim=-1)

    few, few_normals = points[:, ::_COARSE_STRIDE].contiguous(), normals[:, ::_COARSE_STRIDE].contiguous()
    neighbours = neighbour_search(few)(few, _CURVATURE_NEIGHBOURS)
    sharp = sharpest_turn_deg(few_normals, neighbours[..., :_CREASE_NEIGHBOURS]) > SHARP_EDGE_DEG
    grid = [
        radius_difference(outer, points),
        angle_difference_deg(outer, points, normals),
        difference(outer, few, curvatures(few, few_normals, neighbours)[1]),
        difference(outer, few, sharp.float()),
    ]
    inside, mirrored = inner.patch(few)[1], face_from_unit.inverse()(mirror(few))
    # A point outside the area counts for nothing, so it asks the same cheap question as the others.
    mirrored = mirrored.where(inside[..., None], surface.sample.points[:, :1])
    return Asymmetry(
        torch.stack(grid, 1),
        ((surface.project(mirrored, 2) - mirrored).norm(dim=-1) * inside).sum(1) / inside.sum(1),
        radius_difference(inner, points).nanmean((1, 2)),
        angle_difference_deg(inner, points, normals).nanmean((1, 2)),
    )
