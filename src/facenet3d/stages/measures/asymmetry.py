"""The asymmetry measures of thesis chapters 7 and 8, on an even sample of the scan itself."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.core.ranges import Positive, Range
from facenet3d.geometry.closest import Surface
from facenet3d.geometry.curvature import curvatures, sharpest_turn_deg
from facenet3d.geometry.mesh import MeshBatch, take, vertex_normals
from facenet3d.geometry.neighbours import neighbour_search
from facenet3d.geometry.sampling import SurfaceSample, sample_surface
from facenet3d.geometry.transforms import Similarity, mirror
from facenet3d.stages.measures.grid import Area, angle_difference_deg, difference, radius_difference
from facenet3d.stages.measures.protocol import Asymmetry

# Curvature, creases and PD use every seventh point: about 1.1 mm apart on an adult and 0.7 on an infant.
COARSE_STRIDE = 7
_CURVATURE_NEIGHBOURS, _CREASE_NEIGHBOURS = 10, 5
# The sample covers this much more than the two areas, so that no triangle at their edge is missed.
_MARGIN = 0.06


class WeightedPoints(NamedTuple):
    points: Float[Tensor, "B N 3"]
    normals: Float[Tensor, "B N 3"]
    area: Float[Tensor, "B N"]  # that each stands for, in any unit

    @classmethod
    def of(cls, meshes: MeshBatch, sample: SurfaceSample, area: Float[Tensor, "B N"]) -> "WeightedPoints":
        normals = sample.interpolate(meshes, vertex_normals(meshes.vertices, meshes.faces))
        return cls(sample.points, normalize(normals, dim=-1), area)


def _central(meshes: MeshBatch, areas: tuple[Area, ...]) -> MeshBatch:
    def limit(values: list[Tensor]) -> Tensor:
        return take(torch.cat(values, 1).amax(1), meshes.vertex_owner) + _MARGIN

    x, y, z = meshes.vertices.unbind(1)
    near = (
        (y < limit([a.top for a in areas])) & (-y < limit([-a.bottom for a in areas])) & (-z < limit([-areas[0].back]))
    )
    near &= x.abs() < limit([1.2 * a.half_angle for a in areas])
    return meshes.select(~meshes.all_corners(~near))[0]


@dataclass(frozen=True)
class GridAsymmetry:
    """`measures=grid`: PD, and the cylindrical grid of §7.3."""

    points: Annotated[int, Range("a whole number from 1000", lambda count: count >= 1000)] = 49_000
    #: Eq. 7.4's threshold.
    sharp_edge_deg: Positive = 30.0

    def samples(self, meshes: MeshBatch) -> tuple[WeightedPoints, WeightedPoints]:
        """A fine one, and a coarse one."""
        sample = sample_surface(meshes, self.points)
        fine = WeightedPoints.of(meshes, sample, torch.ones_like(sample.points[..., 0]))
        return fine, WeightedPoints(*(each[:, ::COARSE_STRIDE].contiguous() for each in fine))

    def __call__(self, surface: Surface, face_from_unit: Similarity, landmarks: Float[Tensor, "B K 3"]) -> Asymmetry:
        inner, outer = Area.nose_and_upper_lip(landmarks), Area.bridge_to_mouth(landmarks)
        meshes = _central(face_from_unit.move(surface.meshes), (inner, outer))
        (points, normals, area), (few, few_normals, few_area) = self.samples(meshes)
        neighbours = neighbour_search(few)(few, _CURVATURE_NEIGHBOURS)
        sharp = sharpest_turn_deg(few_normals, neighbours[..., :_CREASE_NEIGHBOURS]) > self.sharp_edge_deg
        grid = [
            radius_difference(outer, points, area),
            angle_difference_deg(outer, points, area, normals),
            difference(outer, few, few_area, curvatures(few, few_normals, neighbours)[1]),
            difference(outer, few, few_area, sharp.to(few.dtype)),
        ]
        inside, mirrored = inner.patch(few)[1], face_from_unit.inverse()(mirror(few))
        # A point outside the area counts for nothing, so it asks the same cheap question as the others.
        mirrored, counted = mirrored.where(inside[..., None], surface.sample.points[:, :1]), few_area * inside
        return Asymmetry(
            torch.stack(grid, 1),
            ((surface.project(mirrored, 2) - mirrored).norm(dim=-1) * counted).sum(1) / counted.sum(1),
            radius_difference(inner, points, area).nanmean((1, 2)),
            angle_difference_deg(inner, points, area, normals).nanmean((1, 2)),
        )
