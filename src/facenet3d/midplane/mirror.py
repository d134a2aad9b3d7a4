"""The mid-facial plane by robust mirror registration of the parts of the face that a cleft leaves alone."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.geometry.closest import Surface
from facenet3d.geometry.transforms import Similarity, frame_from_axes
from facenet3d.registration.matching import match, solve_damped


@dataclass(frozen=True)
class Midplane:
    """n · p = offset, with unit n toward the subject's left."""

    normal: Float[Tensor, "B 3"]
    offset: Float[Tensor, " B"]
    #: The sum of the weights whose mirror image lay close to the surface.
    support: Float[Tensor, " B"]

    def face_frame(self) -> Similarity:
        """The least turn and shift that make this plane x = 0."""
        forward = torch.linalg.cross(self.normal, self.normal.new_tensor([0, 1, 0]).expand_as(self.normal))
        axes = frame_from_axes(forward, torch.linalg.cross(forward, self.normal))
        return Similarity.looking_at(self.normal * self.offset[:, None], axes, torch.ones_like(self.offset))


def reflect(
    points: Float[Tensor, "B N 3"], normal: Float[Tensor, "B 3"], offset: Tensor
) -> Float[Tensor, "B N 3"]:
    return points - 2 * (points @ normal[..., None] - offset[:, None, None]) * normal[:, None]


def refine_by_mirroring(
    surface: Surface,
    points: Float[Tensor, "B N 3"],
    normals: Float[Tensor, "B N 3"],
    weights: Float[Tensor, "B N"],
    tolerances: tuple[float, ...],
) -> Midplane:
    """Gauss-Newton from the plane x = 0, on the distances of the mirrored points from the surface."""
    normal, offset = points.new_tensor([1, 0, 0]).expand(len(points), 3), points.new_zeros(len(points))
    for tolerance in tolerances:
        matches = match(surface, reflect(points, normal, offset), reflect(normals, normal, 0 * offset))
        side = points @ normal[..., None] - offset[:, None, None]
        facing = matches.normals @ normal[..., None]
        by_normal = -2 * (facing * points + side * matches.normals)
        # The normal stays near +x, so its y and z are the free parameters.
        by_tilt = by_normal[..., 1:] - by_normal[..., :1] * (normal[:, 1:] / normal[:, :1])[:, None]
        rows = torch.cat([by_tilt, 2 * facing], -1)
        trusted = weights * matches.weights(tolerance)
        weighted = rows.mT * trusted[:, None]
        step = solve_damped(weighted @ rows, 1e-4, -(weighted @ matches.height[..., None])[..., 0]).clamp(
            -0.1, 0.1
        )
        tilt = normal[:, 1:] + step[:, :2]
        normal = normalize(
            torch.cat([(1 - tilt.square().sum(1, True)).clamp_min(0.1).sqrt(), tilt], 1), dim=1
        )
        offset = offset + step[:, 2]
    return Midplane(normal, offset, trusted.sum(1))
