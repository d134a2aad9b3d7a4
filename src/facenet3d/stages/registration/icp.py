"""Rigid registration by iterated closest points (Besl and McKay 1992), with point-to-plane distances."""

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.geometry.closest import Surface
from facenet3d.geometry.transforms import rotation_from_vector
from facenet3d.stages.registration.matching import match, solve_damped

_LARGEST_STEP = 0.3


def rigid_icp(
    points: Float[Tensor, "B N 3"], surface: Surface, steps: int, weights: Tensor | float = 1
) -> Float[Tensor, "B N 3"]:
    """The points, moved as one body onto the surface. Only matches on the surface's rim are left out."""
    for _ in range(steps):
        matches, centre = match(surface, points, None), points.mean(1, keepdim=True)
        rows = torch.cat([torch.linalg.cross(points - centre, matches.normals), matches.normals], -1)
        weighted = rows.mT * (matches.covered * weights / points.shape[1])[:, None]
        step = solve_damped(weighted @ rows, 1e-5, -(weighted @ matches.height[..., None])[..., 0])
        step = step * (_LARGEST_STEP / step.norm(dim=1, keepdim=True)).clamp_max(1)
        points = (points - centre) @ rotation_from_vector(step[:, :3]).mT + centre + step[:, None, 3:]
    return points
