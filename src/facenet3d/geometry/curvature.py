"""Curvature and creases of a surface, from points with normals at an even spacing."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

from facenet3d.geometry.closest import dot
from facenet3d.geometry.mesh import gather_rows
from facenet3d.geometry.transforms import frame_from_axes


def curvatures(
    points: Float[Tensor, "B N 3"], normals: Float[Tensor, "B N 3"], neighbours: Int[Tensor, "B N k"]
) -> tuple[Float[Tensor, "B N"], Float[Tensor, "B N"]]:
    """Mean and Gaussian curvature, H = -tr S / 2 and K = det S. As in Besl and Jain, H is negative at a peak.

    The shape operator S is the map that best takes steps in the tangent plane to changes of the normal.
    """
    tangents = frame_from_axes(normals, normals.new_tensor([0.48, 0.6, -0.64]).expand_as(normals))[..., :2, :]

    def in_plane(values: Tensor) -> list[Tensor]:
        """The two tangent components (B, k, N) of the differences to the neighbours."""
        x, y, z = (gather_rows(each, neighbours.mT) - each[:, None] for each in values.movedim(2, 0).contiguous())
        return [x * a + y * b + z * c for a, b, c in tangents.permute(2, 3, 0, 1).contiguous()[:, :, :, None]]

    (u, v), (du, dv) = in_plane(points), in_plane(normals)
    uu, uv, vv, a, b, c, d = (
        (p * q).sum(1).double() for p, q in ((u, u), (u, v), (v, v), (u, du), (u, dv), (v, du), (v, dv))
    )
    determinant = (uu * vv - uv * uv).clamp_min(1e-30)
    mean = (uv * (b + c) - vv * a - uu * d) / (2 * determinant)
    return mean.to(points.dtype), ((a * d - b * c) / determinant).to(points.dtype)


def sharpest_turn_deg(normals: Float[Tensor, "B N 3"], neighbours: Int[Tensor, "B N k"]) -> Float[Tensor, "B N"]:
    """The largest angle between a point's normal and a neighbour's: the dihedral angle at that spacing."""
    return torch.rad2deg(dot(gather_rows(normals, neighbours), normals[:, :, None]).amin(-1).clamp(-1, 1).acos())
