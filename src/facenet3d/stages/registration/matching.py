"""Closest-point matches, weighted by how far they can be trusted."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from facenet3d.geometry.closest import Surface, dot

# A closest point lies along the normal, unless it is on the rim of the scan or of a hole.
_RIM_SPACINGS, _RIM_SLOPE = 1.2, 0.5


@dataclass(frozen=True)
class Matches:
    points: Float[Tensor, "B N 3"]
    normals: Float[Tensor, "B N 3"]
    height: Float[Tensor, "B N"]  # of the query above the surface
    covered: Bool[Tensor, "B N"]  # the query is over the surface and faces its way

    def weights(self, tolerance: float | Tensor) -> Float[Tensor, "B N"]:
        """Geman-McClure weights: a match `tolerance` away counts a quarter."""
        return self.covered / (1 + (self.height / tolerance).square()).square()


def match(surface: Surface, points: Float[Tensor, "B N 3"], normals: Tensor | None, candidates: int = 1) -> Matches:
    found = surface.closest(points, candidates)
    height = dot(points - found.points, found.normals)
    sideways = (found.distances.square() - height.square()).clamp_min(0).sqrt()
    covered = sideways < _RIM_SPACINGS * surface.area_per_sample(found.faces).sqrt() + _RIM_SLOPE * height.abs()
    if normals is not None:
        covered &= dot(normals, found.normals) > 0.1
    return Matches(found.points, found.normals, height, covered)


def solve_damped(system: Float[Tensor, "B M M"], damping: float, target: Float[Tensor, "B M"]) -> Float[Tensor, "B M"]:
    """(system + damping I)⁻¹ target, in float64."""
    damped = system.double() + damping * torch.eye(system.shape[-1], device=system.device)
    return torch.linalg.solve_ex(damped, target.double()[..., None]).result[..., 0].to(target.dtype)
