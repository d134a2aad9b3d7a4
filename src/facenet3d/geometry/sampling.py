"""Deterministic, area-uniform points on meshes."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from facenet3d.geometry.mesh import MeshBatch, area_vectors, sum_by, take

# Areas are summed as integers, so that a mesh's points do not depend on its place in the batch.
_TICKS_PER_MESH = 2**40
# The plastic number: its powers give the most even known sequence in the unit square.
_PLASTIC = 1.324717957244746


@dataclass(frozen=True)
class SurfaceSample:
    """N points on each mesh. Every k-th point alone is also an even sample."""

    points: Float[Tensor, "B N 3"]
    faces: Int[Tensor, "B N"]
    barycentric: Float[Tensor, "*B N 3"]
    area: Float[Tensor, " B"]

    def interpolate(self, meshes: MeshBatch, values: Float[Tensor, "V C"]) -> Float[Tensor, "B N C"]:
        """Vertex values at the points."""
        return _blend(values, take(meshes.faces, self.faces), self.barycentric)


def _blend(values: Tensor, corners: Tensor, barycentric: Tensor) -> Tensor:
    corners, shares = corners.movedim(-1, 0).contiguous(), barycentric.movedim(-1, 0).contiguous()
    shares = shares.view(3, -1, shares.shape[-1])
    blended = [take(channel, corners).mul_(shares) for channel in values.T.contiguous()]
    return torch.stack([a + b + c for a, b, c in blended], -1)


def _even_barycentric(steps: Float[Tensor, "..."]) -> Float[Tensor, "... 3"]:
    u, v = (steps / _PLASTIC + 0.5).frac().sqrt(), (steps / _PLASTIC**2 + 0.5).frac()
    return torch.stack([1 - u, u * (1 - v), u * v]).movedim(0, -1)


def sample_surface(
    meshes: MeshBatch, count: int, density: Tensor | None = None, counts: Tensor | None = None
) -> SurfaceSample:
    """Stratified points, in proportion to each face's area times its `density`.

    `area` is the sum of those products. Where it is 0, that mesh's points mean nothing. With `counts`, each
    mesh's sample is its first so many points.
    """
    weights = (meshes.areas() if density is None else meshes.areas() * density).detach().double()
    area = sum_by(weights, meshes.face_owner, meshes.size)
    ticks = (weights / take(area, meshes.face_owner).clamp_min(1e-300) * _TICKS_PER_MESH).long()
    totals = sum_by(ticks, meshes.face_owner, meshes.size)
    steps = torch.arange(count, device=meshes.device, dtype=torch.float64)
    wanted = (((steps + 0.5) / (count if counts is None else counts[:, None])) * totals[:, None]).long() + (
        totals.cumsum(0) - totals
    )[:, None]
    faces = torch.searchsorted(ticks.cumsum(0), wanted, right=True).clamp_max(len(ticks) - 1)

    barycentric = _even_barycentric(steps).to(meshes.vertices.dtype)
    points = _blend(meshes.vertices, take(meshes.faces, faces), barycentric)
    return SurfaceSample(points, faces, barycentric, area.to(points.dtype))


def sample_triangles(meshes: MeshBatch, unit_area: Float[Tensor, " B"]) -> tuple[SurfaceSample, Float[Tensor, "B N"]]:
    """In each triangle a point for each `unit_area`, and at least one; with the area that each point stands for.

    A triangle's points do not depend on the other triangles, so their weighted means change smoothly with the vertices.
    A shorter sample is filled up with far, lone points of no area.
    """
    counts = (meshes.areas().detach() / take(unit_area, meshes.face_owner)).round().clamp_min(1).long()
    totals, ends = sum_by(counts, meshes.face_owner, meshes.size), counts.cumsum(0)
    place = torch.arange(int(totals.max()), device=meshes.device)
    is_real = place < totals[:, None]
    number = place * is_real + (totals.cumsum(0) - totals)[:, None]
    faces = torch.searchsorted(ends, number, right=True)
    barycentric = _even_barycentric((number - take(ends - counts, faces)).double()).to(meshes.vertices.dtype)
    corners = take(meshes.vertices, take(meshes.faces, faces))
    points = (corners * barycentric[..., None]).sum(2)
    points = points + (~is_real * (1e4 + place) * unit_area[:, None].sqrt() * 100)[..., None]
    area = area_vectors(corners).norm(dim=-1) / take(counts, faces) * is_real
    return SurfaceSample(points, faces, barycentric, area.sum(1)), area
