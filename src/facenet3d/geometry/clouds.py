"""Meshes as evenly spaced points with normals, whatever the size of their triangles."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.geometry.mesh import MeshBatch, sum_by, take, vertex_normals
from facenet3d.geometry.sampling import sample_surface

_SAMPLES_PER_CELL = 5
_BITS = 16  # for each of a cell's three coordinates


@dataclass(frozen=True)
class Cloud:
    """A cloud that is smaller than the batch's largest is filled up with far, lone points of no area."""

    points: Float[Tensor, "B N 3"]
    normals: Float[Tensor, "B N 3"]
    area: Float[Tensor, "B N"]


def even_cloud(meshes: MeshBatch, spacing: float) -> Cloud:
    """One point for each cell of a lattice that the surface passes through: the mean of the surface in it."""
    area = sum_by(meshes.areas().double(), meshes.face_owner, meshes.size)
    counts = (_SAMPLES_PER_CELL * area / spacing**2).ceil().clamp_min(1)
    sample = sample_surface(meshes, int(counts.max()), counts=counts)
    normals = sample.interpolate(meshes, vertex_normals(meshes.vertices, meshes.faces))
    owner, number = (torch.arange(sample.points.shape[1], device=meshes.device) < counts[:, None]).nonzero().unbind(1)
    values = torch.cat([sample.points, normals, torch.ones_like(normals[..., :1])], -1)[owner, number]

    x, y, z = ((values[:, :3] / spacing).floor().long() + 2 ** (_BITS - 1)).clamp(0, 2**_BITS - 1).unbind(1)
    cells, cell = ((((((owner << _BITS) + x) << _BITS) + y) << _BITS) + z).unique(return_inverse=True)
    sums, owner = sum_by(values, cell, len(cells)), cells >> 3 * _BITS
    sizes = torch.bincount(owner, minlength=meshes.size)
    place = torch.arange(len(cells), device=meshes.device) - take(sizes.cumsum(0) - sizes, owner)

    table = sums.new_zeros(meshes.size, max(int(sizes.max()), 2 * _BITS), 7)
    table[..., 0] = spacing * (2**_BITS + 64 * torch.arange(table.shape[1], device=meshes.device))
    table[..., 5] = 1
    table[owner, place] = torch.cat([sums[:, :3] / sums[:, 6:], sums[:, 3:]], 1)
    return Cloud(
        table[..., :3].contiguous(), normalize(table[..., 3:6], dim=-1), table[..., 6] * spacing**2 / _SAMPLES_PER_CELL
    )
