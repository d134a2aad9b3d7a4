"""Closest points on the surface of meshes."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.geometry.mesh import MeshBatch, area_vectors, gather_rows, take
from facenet3d.geometry.neighbours import neighbour_search
from facenet3d.geometry.sampling import sample_surface, sample_triangles

#: The triangles of so many nearest samples of a `TriangleSurface` miss the closest one only among slivers.
EXACT_CANDIDATES = 12
# Squared distances within this ratio count as equal.
_TIE = 1 + 1e-9


def dot(a: Float[Tensor, "... 3"], b: Float[Tensor, "... 3"]) -> Float[Tensor, "..."]:
    """Dot products over the last dimension; on CPU much faster than summing over three numbers."""
    product = a * b
    return product[..., 0] + product[..., 1] + product[..., 2]


def closest_barycentric(points: Float[Tensor, "... 3"], corners: Float[Tensor, "... 3 3"]) -> Tensor:
    """Barycentric coordinates (..., 3) of each triangle's closest point to each point."""
    # With the coordinates first, arithmetic on CPU is several times faster.
    a, b, c = corners.movedim((-2, -1), (0, 1)).contiguous()
    ab, ac, ap = b - a, c - a, points.expand(corners[..., 0, :].shape).movedim(-1, 0).contiguous() - a
    bb, bc, cc, pb, pc = ((one * other).sum(0) for one, other in ((ab, ab), (ab, ac), (ac, ac), (ap, ab), (ap, ac)))

    def squared_distance(u: Tensor, v: Tensor) -> Tensor:  # less the constant |ap|²
        return u * (u * bb + 2 * (v * bc - pb)) + v * (v * cc - 2 * pc)

    def along(numerator: Tensor, denominator: Tensor) -> Tensor:
        return (numerator / denominator.clamp_min(1e-20)).clamp(0, 1)

    # The closest point is the projection onto the plane if that is inside, and otherwise on an edge.
    u, v = along(pb, bb), torch.zeros_like(pb)
    third = along(pc - pb + bb - bc, bb + cc - 2 * bc)
    determinant = bb * cc - bc * bc
    inner_u = along(cc * pb - bc * pc, determinant)
    inner_v = torch.minimum(along(bb * pc - bc * pb, determinant), 1 - inner_u)
    best = squared_distance(u, v)
    for other_u, other_v in ((v, along(pc, cc)), (1 - third, third), (inner_u, inner_v)):
        other = squared_distance(other_u, other_v)
        better = other < best
        u, v, best = other_u.where(better, u), other_v.where(better, v), other.where(better, best)
    return torch.stack([1 - u - v, u, v], -1)


@dataclass(frozen=True)
class Closest:
    """For each query its closest point, with the normal, packed number and corner weights of its triangle."""

    points: Float[Tensor, "B M 3"]
    normals: Float[Tensor, "B M 3"]
    distances: Float[Tensor, "B M"]
    faces: Int[Tensor, "B M"]
    barycentric: Float[Tensor, "B M 3"]


class Surface:
    """Meshes prepared for closest-point queries through a dense sample of their triangles.

    A query is answered exactly on the triangles of its nearest samples, so the cost does not depend on how
    finely the mesh is cut.
    """

    def __init__(self, meshes: MeshBatch, sample_count: int, density: Tensor | None = None) -> None:
        self.meshes = meshes
        self.sample = sample_surface(meshes, sample_count, density)
        self._search = neighbour_search(self.sample.points)
        self._density = density

    def closest(self, queries: Float[Tensor, "B M 3"], candidates: int = 1) -> Closest:
        """On the triangles of each query's `candidates` nearest samples."""
        faces = gather_rows(self.sample.faces, self._search(queries, candidates))
        corners = take(self.meshes.vertices, take(self.meshes.faces, faces))
        barycentric = closest_barycentric(queries[:, :, None], corners)
        a, b, c = (corners[..., i, :] * barycentric[..., i, None] for i in range(3))
        points = a + b + c
        offsets = points - queries[:, :, None]
        squares, best = self._least(dot(offsets, offsets))

        def chosen(values: Tensor) -> Tensor:
            if candidates == 1:
                return values[:, :, 0]
            return gather_rows(values.flatten(0, 1), best.flatten()).unflatten(0, best.shape)

        normals = normalize(area_vectors(chosen(corners)), dim=-1)
        return Closest(chosen(points), normals, squares.sqrt(), chosen(faces), chosen(barycentric))

    def _least(self, squares: Float[Tensor, "B M candidates"]) -> tuple[Tensor, Tensor]:
        return squares.min(-1)

    def area_per_sample(self, faces: Int[Tensor, "B M"]) -> Float[Tensor, "B M"]:
        area = (self.sample.area[:, None] / self.sample.points.shape[1]).expand_as(faces)
        return area if self._density is None else area / take(self._density, faces)

    def project(self, queries: Float[Tensor, "B M 3"], candidates: int) -> Float[Tensor, "B M 3"]:
        """The closest points, without the sideways error that `closest` has where triangles outnumber samples.

        There the triangle that was found stands for the surface around it, as far as the next sample.
        """
        found = self.closest(queries, candidates)
        area_per_sample = self.area_per_sample(found.faces)
        vectors = area_vectors(take(self.meshes.vertices, take(self.meshes.faces, found.faces)))
        in_plane = queries - dot(queries - found.points, found.normals)[..., None] * found.normals
        sideways = in_plane - found.points
        gap = (vectors.norm(dim=-1) < 3 * area_per_sample) & (dot(sideways, sideways) < area_per_sample)
        return in_plane.where(gap[..., None], found.points)


class TriangleSurface(Surface):
    """With samples in every triangle, so that its answers are exact and do not jump when a vertex moves."""

    def __init__(self, meshes: MeshBatch, unit_area: Float[Tensor, " B"]) -> None:
        self.meshes, self.unit_area = meshes, unit_area
        self.sample, _ = sample_triangles(meshes.with_vertices(meshes.vertices.detach()), unit_area)
        self._search = neighbour_search(self.sample.points)

    def _least(self, squares: Float[Tensor, "B M candidates"]) -> tuple[Tensor, Tensor]:
        """Two triangles tie for a point on their edge. The first wins, since rounding would flip between normals."""
        least = squares.amin(-1)
        return least, (squares <= least[..., None] * _TIE).byte().argmax(-1)

    def area_per_sample(self, faces: Int[Tensor, "B M"]) -> Float[Tensor, "B M"]:
        return self.unit_area[:, None].expand_as(faces)

    def project(self, queries: Float[Tensor, "B M 3"], candidates: int) -> Float[Tensor, "B M 3"]:
        return self.closest(queries, max(candidates, EXACT_CANDIDATES)).points
