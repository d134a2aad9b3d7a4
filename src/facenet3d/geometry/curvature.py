"""Curvature and creases of a surface, from points with normals at an even spacing."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from facenet3d.geometry.closest import dot
from facenet3d.geometry.mesh import gather_rows
from facenet3d.geometry.transforms import frame_from_axes


def gaussian_curvature(
    points: Float[Tensor, "B N 3"], normals: Float[Tensor, "B N 3"], neighbours: Int[Tensor, "B N k"]
) -> Float[Tensor, "B N"]:
    """K = det S, where the shape operator S best maps steps in the tangent plane to changes of the normal."""
    tangents = frame_from_axes(normals, normals.new_tensor([0.48, 0.6, -0.64]).expand_as(normals))[..., :2, :]
    steps = ((gather_rows(points, neighbours) - points[:, :, None]) @ tangents.mT).double()
    turns = ((gather_rows(normals, neighbours) - normals[:, :, None]) @ tangents.mT).double()

    def determinant(m: Tensor) -> Tensor:
        return m[..., 0, 0] * m[..., 1, 1] - m[..., 0, 1] * m[..., 1, 0]

    return (determinant(steps.mT @ turns) / determinant(steps.mT @ steps).clamp_min(1e-30)).to(points.dtype)


def sharpest_turn_deg(normals: Float[Tensor, "B N 3"], neighbours: Int[Tensor, "B N k"]) -> Float[Tensor, "B N"]:
    """The largest angle between a point's normal and a neighbour's: the dihedral angle at that spacing."""
    return torch.rad2deg(dot(gather_rows(normals, neighbours), normals[:, :, None]).amin(-1).clamp(-1, 1).acos())
