"""Orthographic depth images of meshes and points.

View coordinates have +x to the picture's right, +y up and +z toward the viewer. The picture spans -1 to 1.
"""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from facenet3d.geometry.backends import current_backend
from facenet3d.geometry.mesh import MeshBatch, take

#: The depth of a pixel that shows nothing. Whatever lies behind it is not drawn.
BACKGROUND = -8.0
# Triangle-pixel pairs tested at once: on CPU what fits the cache. This bounds memory whatever the triangles' size.
_PAIRS_PER_CHUNK = {"cpu": 2**16, "cuda": 2**25}
# Slack in barycentric coordinates, so that rounding leaves no pinholes along shared edges.
_EDGE_SLACK = 1e-4


@dataclass(frozen=True)
class Raster:
    """For each pixel the nearest surface: its depth and its packed face, or `BACKGROUND` and -1."""

    depth: Float[Tensor, "B H W"]
    faces: Int[Tensor, "B H W"]


def pixel_centres(size: int, device: torch.device) -> Float[Tensor, "H W 2"]:
    """The view coordinates x, y of each pixel."""
    steps = (torch.arange(size, device=device) + 0.5) * (2 / size) - 1
    return torch.stack(torch.meshgrid(steps, -steps, indexing="xy"), -1)


def pixel_coordinates(points: Float[Tensor, "... 3"], size: int) -> tuple[Tensor, Tensor]:
    """Column and row of points in view coordinates; whole numbers are pixel centres."""
    return points[..., 0] * (size / 2) + (size - 1) / 2, points[..., 1] * (-size / 2) + (size - 1) / 2


def rasterize(meshes: MeshBatch, size: int, near: float = -BACKGROUND) -> Raster:
    """A z-buffer of meshes in view coordinates, whatever their winding. Depths over `near` are cut away."""
    if other := current_backend().rasterize:
        return other(meshes, size, near)
    column, row = pixel_coordinates(meshes.vertices, size)
    # A triangle's box holds a pixel centre only if its corners lie between different columns and different rows.
    across, down = (each.floor().nan_to_num_().clamp_(-1, size - 1).int() + 1 for each in (column, row))
    a, b, c = take((across << 16) + down, meshes.faces).unbind(1)
    apart = (a ^ b) | (a ^ c)
    drawn = torch.minimum(apart >> 16, apart & 0xFFFF).nonzero()[:, 0]
    corners = take(meshes.faces, drawn).T.contiguous()
    x, y, z = (take(each, corners) for each in (column, row, meshes.vertices[:, 2].contiguous()))

    def span(values: Tensor) -> tuple[Tensor, Tensor]:
        first = torch.minimum(torch.minimum(values[0], values[1]), values[2]).ceil_().clamp_(0, size)
        last = torch.maximum(torch.maximum(values[0], values[1]), values[2]).floor_().clamp_max_(size - 1)
        return first, (last - first + 1).clamp_min_(0).nan_to_num_()

    (left, width), (top, height) = span(x), span(y)

    # The barycentric u, v and the depth are affine in a pixel's offset from the corner of the triangle's box.
    ex, ey, ez = x[1:] - x[0], y[1:] - y[0], z[1:] - z[0]
    inverse = 1 / (ex[0] * ey[1] - ex[1] * ey[0])
    ux, uy, vx, vy = ey[1] * inverse, -ex[1] * inverse, -ey[0] * inverse, ex[0] * inverse
    dx, dy = left - x[0], top - y[0]
    origin = (take(meshes.face_owner, drawn) * size + top.long()) * size + left.long()
    counts = (width * height).long()
    starts = counts.cumsum(0) - counts
    table = [ux, uy, ux * dx + uy * dy, vx, vy, vx * dx + vy * dy, z[0] - BACKGROUND, ez[0], ez[1], width]
    table += [origin, starts, drawn + 1]
    chunk_sizes = [each for each in torch.bincount(starts // _PAIRS_PER_CHUNK[meshes.device.type]).tolist() if each]

    # Positive floats order like their bits, so one integer holds depth and face, and the maximum wins.
    keys = counts.new_zeros(meshes.size * size * size)
    for repeats, *chunk in (
        zip(*(each.split(chunk_sizes) for each in (counts, *table)), strict=True) if chunk_sizes else ()
    ):
        triangle = torch.repeat_interleave(repeats)
        ux, uy, u0, vx, vy, v0, z0, zu, zv, wide, corner, start, face = (
            each.index_select(0, triangle) for each in chunk
        )
        step = (torch.arange(len(triangle), device=meshes.device) + start[:1] - start).to(wide.dtype)
        down = (step + 0.5).div_(wide).floor_()
        across = step.sub_(down * wide)
        u, v = u0.add_(ux.mul_(across)).add_(uy.mul_(down)), v0.add_(vx.mul_(across)).add_(vy.mul_(down))
        depth = z0.add_(zu.mul_(u)).add_(zv.mul_(v))
        inside = (torch.minimum(torch.minimum(u, v), 1 - u - v) >= -_EDGE_SLACK) & (depth > 0)
        inside &= depth <= near - BACKGROUND
        key = (depth.float().view(torch.int32).long() << 32).add_(face).mul_(inside)
        keys.scatter_reduce_(0, corner.add_(down.mul_(size).add_(across).long()), key, "amax")
    keys = keys.view(meshes.size, size, size)
    return Raster((keys >> 32).int().view(torch.float32) + BACKGROUND, (keys & 0xFFFFFFFF) - 1)


def splat(points: Float[Tensor, "... N 3"], size: int, near: float = -BACKGROUND) -> Float[Tensor, "... H W"]:
    """The depth of the nearest point in each pixel, for points in view coordinates."""
    # A rim of one pixel takes the points outside the picture.
    column, row = (each.add_(1).round_().nan_to_num_().clamp_(0, size + 1) for each in pixel_coordinates(points, size))
    pixel = row.mul_(size + 2).add_(column).long()
    depth = points[..., 2].masked_fill(points[..., 2] > near, BACKGROUND)
    image = points.new_full((*points.shape[:-2], (size + 2) ** 2), BACKGROUND)
    return image.scatter_reduce_(-1, pixel, depth, "amax").unflatten(-1, (size + 2, -1))[..., 1:-1, 1:-1]


def look_up(images: Tensor, points: Float[Tensor, "N 3"], owner: Int[Tensor, " N"]) -> Tensor:
    """The pixel of image `owner` under each point in view coordinates; the nearest edge pixel outside."""
    size = images.shape[2]
    column, row = (each.round().nan_to_num_().clamp(0, size - 1).long() for each in pixel_coordinates(points, size))
    return take(images.flatten(0, 2), (owner * size + row) * size + column)
