"""A head as a scanner reconstructs it: one sheet, with nothing behind an overhang.

The sheet is an image of the outermost radius along rays from a point inside the head. The image's
middle is the nose, where its pixels are finest.
"""

from dataclasses import dataclass
from functools import cache

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.geometry.mesh import MeshBatch, take
from facenet3d.geometry.rendering import pixel_centres, rasterize
from facenet3d.geometry.transforms import frame_from_axes
from facenet3d.simulation.noise import vector

#: From the nose tip to the rays' origin, in canonical mm.
ORIGIN_MM = vector([0, 18, -92])
_AXES = frame_from_axes(-ORIGIN_MM, vector([0, 1, 0]))
_WIDEST_RAD = 2.9
# A ray at angle a from the nose lands at a / (a + _FALLOFF_RAD) from the image's middle, up to a factor.
_FALLOFF_RAD = 1.8
_RIM = _WIDEST_RAD / (_WIDEST_RAD + _FALLOFF_RAD)
_MM_PER_DEPTH = 100.0


@cache
def rays(size: int) -> Float[Tensor, "H W 3"]:
    centres = pixel_centres(size, torch.device("cpu"))
    reach = centres.norm(dim=-1, keepdim=True).clamp_max(1) * _RIM
    angle = _FALLOFF_RAD * reach / (1 - reach)
    return torch.cat([normalize(centres, dim=-1) * angle.sin(), angle.cos()], -1) @ _AXES


@cache
def grid_faces(rows: int, columns: int) -> Int[Tensor, "F 3"]:
    """Triangles over a grid of vertices; they face the viewer when rows run down and columns right."""
    number = torch.arange(rows * columns).view(rows, columns)
    a, b, c, d = (x.flatten() for x in (number[:-1, :-1], number[1:, :-1], number[1:, 1:], number[:-1, 1:]))
    return torch.stack([a, b, c, a, c, d], 1).view(-1, 3)


@dataclass(frozen=True)
class RangeImage:
    origin: Float[Tensor, " 3"]
    radius: Float[Tensor, "H W"]
    hit: Bool[Tensor, "H W"]
    vertex: Int[Tensor, "H W"]  # a vertex of the triangle that each ray hit

    @classmethod
    def capture(cls, vertices: Tensor, faces: Tensor, origin: Tensor, size: int) -> "RangeImage":
        local = (vertices - origin) @ _AXES.T
        angle = torch.atan2(local[:, :2].norm(dim=1), local[:, 2])
        flat = normalize(local[:, :2], dim=1) * (angle / (angle + _FALLOFF_RAD) / _RIM)[:, None]
        mesh = MeshBatch.pack([torch.cat([flat, local.norm(dim=1, keepdim=True) / _MM_PER_DEPTH], 1)], [faces])
        faces = take(faces, mesh.all_corners(angle < _WIDEST_RAD).nonzero()[:, 0])
        raster = rasterize(MeshBatch.pack([mesh.vertices], [faces]), size)
        hit = raster.faces[0] >= 0
        return cls(origin, raster.depth[0] * _MM_PER_DEPTH * hit, hit, take(faces[:, 0], raster.faces[0] * hit))

    def points(self) -> Float[Tensor, "H W 3"]:
        return self.origin + rays(len(self.radius)) * self.radius[..., None]

    def faces(self) -> Int[Tensor, "F 3"]:
        faces = grid_faces(*self.radius.shape)
        a, b, c = take(self.hit.flatten(), faces).unbind(1)
        return take(faces, (a & b & c).nonzero()[:, 0])
