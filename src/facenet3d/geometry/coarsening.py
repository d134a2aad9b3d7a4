"""Fewer triangles, by joining the vertices in each cell of a lattice."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from facenet3d.geometry.mesh import area_vectors, sum_by, take
from facenet3d.geometry.topology import merge_vertices


def merged_by_cell(
    vertices: Float[Tensor, "V 3"], faces: Int[Tensor, "F 3"], places: Float[Tensor, "V 3"]
) -> tuple[Float[Tensor, "U 3"], Int[Tensor, "G 3"], Int[Tensor, " V"]]:
    """Vertices whose `places` share a unit cube become their mean. With the new mesh comes each old vertex's number."""
    x, y, z = (places.floor().long() + 2**19).clamp(0, 2**20 - 1).unbind(1)
    cells, group = ((x << 40) + (y << 20) + z).unique(return_inverse=True)
    return sum_by(vertices, group, len(cells)) / torch.bincount(group)[:, None], merge_vertices(faces, group), group


def coarsened(vertices: Float[Tensor, "V 3"], faces: Int[Tensor, "F 3"], most_faces: int) -> tuple[Tensor, Tensor]:
    """The mesh itself, or one of about `most_faces` triangles."""
    if len(faces) <= most_faces:
        return vertices, faces
    some = take(vertices, faces[:: 1 + len(faces) // 50_000])
    areas = area_vectors(some).norm(dim=1)
    # A spike's area must not set the scale.
    cell = (3 * areas.clamp_max(areas.quantile(0.99)).mean() * len(faces) / most_faces).sqrt()
    return merged_by_cell(vertices, faces, (vertices - some[:, 0].median(0).values) / cell)[:2]
