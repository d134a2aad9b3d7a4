"""Orthographic depth images of meshes and points.

View coordinates have +x to the picture's right, +y up and +z toward the viewer. The picture spans -1 to 1.
"""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from facenet3d.geometry.backends import uses_pytorch3d
from facenet3d.geometry.mesh import MeshBatch, take

#: The depth of a pixel that shows nothing. Whatever lies behind it is not drawn.
BACKGROUND = -8.0
# Triangle-pixel pairs tested at once; this bounds memory whatever the triangles' size.
_PAIRS_PER_CHUNK = 2_000_000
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


def _rasterize_by_pytorch3d(meshes: MeshBatch, size: int, near: float) -> Raster:
    """Its +x is to the left and its depth grows away from the viewer. It draws nothing at a depth below 0."""
    from pytorch3d.renderer.mesh import rasterize_meshes
    from pytorch3d.structures import Meshes

    flipped = meshes.with_vertices(
        meshes.vertices * meshes.vertices.new_tensor([-1, 1, -1]) + meshes.vertices.new_tensor([0, 0, near])
    )
    vertices, faces = map(list, zip(*flipped.unpack(), strict=True))
    # Its fast path on CUDA drops triangles from a bin that is full, so there are no bins.
    face, distance, *_ = rasterize_meshes(
        Meshes(vertices, faces), size, faces_per_pixel=1, bin_size=0, z_clip_value=0.0
    )
    depth = near - distance[..., 0]
    hit = (face[..., 0] >= 0) & (depth > BACKGROUND)
    return Raster(depth.where(hit, BACKGROUND), face[..., 0].where(hit, -1))


def rasterize(meshes: MeshBatch, size: int, near: float = -BACKGROUND) -> Raster:
    """A z-buffer of meshes in view coordinates, whatever their winding. Depths over `near` are cut away."""
    if uses_pytorch3d():
        return _rasterize_by_pytorch3d(meshes, size, near)
    column, row = pixel_coordinates(meshes.vertices, size)
    corners = meshes.faces.T.contiguous()
    x, y = take(column, corners), take(row, corners)

    def span(values: Tensor) -> tuple[Tensor, Tensor]:
        first = values.amin(0).ceil().clamp(0, size)
        return first, (values.amax(0).floor().clamp_max(size - 1) - first + 1).clamp_min(0)

    (left, width), (top, height) = span(x), span(y)
    drawn = (width * height > 0).nonzero()[:, 0]
    x, y, corners = (each.index_select(1, drawn) for each in (x, y, corners))
    left, top, width, height = (take(each, drawn) for each in (left, top, width, height))
    z = take(meshes.vertices[:, 2], corners)

    # The barycentric u, v and the depth are affine in a pixel's offset from the corner of the triangle's box.
    ex, ey, ez = x[1:] - x[0], y[1:] - y[0], z[1:] - z[0]
    inverse = 1 / (ex[0] * ey[1] - ex[1] * ey[0])
    ux, uy, vx, vy = ey[1] * inverse, -ex[1] * inverse, -ey[0] * inverse, ex[0] * inverse
    dx, dy = left - x[0], top - y[0]
    table = [ux, uy, ux * dx + uy * dy, vx, vy, vx * dx + vy * dy, z[0] - BACKGROUND, ez[0], ez[1], width]
    origin = (take(meshes.face_owner, drawn) * size + top.long()) * size + left.long()

    counts = (width * height).long()
    ends = counts.cumsum(0)
    chunk_sizes = torch.bincount(ends // _PAIRS_PER_CHUNK).tolist()
    # Positive floats order like their bits, so one integer holds depth and face, and the maximum wins.
    keys = ends.new_zeros(meshes.size * size * size)
    for chunk in torch.arange(len(drawn), device=meshes.device).split(chunk_sizes) if chunk_sizes else ():
        repeats = take(counts, chunk)
        local = torch.repeat_interleave(repeats)
        triangle = take(chunk, local)
        step = torch.arange(len(local), device=meshes.device) - take(repeats.cumsum(0) - repeats, local)
        ux, uy, u0, vx, vy, v0, z0, zu, zv, wide = (take(each, triangle) for each in table)
        down = ((step + 0.5) / wide).floor()
        across = step - down * wide
        u, v = u0 + ux * across + uy * down, v0 + vx * across + vy * down
        depth = z0 + zu * u + zv * v
        inside = (torch.minimum(torch.minimum(u, v), 1 - u - v) >= -_EDGE_SLACK) & (depth > 0)
        key = (depth.float().view(torch.int32).long() << 32) + take(drawn, triangle) + 1
        pixel = take(origin, triangle) + (down * size + across).long()
        keys.scatter_reduce_(0, pixel, key * (inside & (depth <= near - BACKGROUND)), "amax")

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
