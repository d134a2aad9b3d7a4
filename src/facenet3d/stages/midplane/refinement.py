"""The mid-facial plane by robust mirror registration of the parts of the face that a cleft leaves alone."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.geometry.closest import Surface
from facenet3d.stages.midplane.plane import Midplane, reflect
from facenet3d.stages.registration.matching import match, solve_damped


@dataclass(frozen=True)
class MirrorPoints:
    """Points with their say on the plane."""

    points: Float[Tensor, "B N 3"]
    #: For a point of the surface its normal; for a landmark the landmark that should be its mirror image.
    guides: Float[Tensor, "B N 3"]
    weights: Float[Tensor, "B N"]


def refine_by_mirroring(
    surface: Surface, skin: MirrorPoints, landmarks: MirrorPoints, tolerances: tuple[float, ...]
) -> Midplane:
    """Gauss-Newton from the plane x = 0, on how far the mirrored points are from the surface or their partners.

    A smooth surface slides along itself unnoticed, so the landmarks add what the surface cannot tell. The
    plane's support is the sum of the weights whose mirror image lay close to the surface.
    """
    count = len(skin.points)
    normal, offset = skin.points.new_tensor([1, 0, 0]).expand(count, 3), skin.points.new_zeros(count)
    # Each landmark's miss counts along the three axes.
    points = torch.cat([skin.points, landmarks.points.repeat_interleave(3, 1)], 1)
    axes = torch.eye(3, dtype=points.dtype, device=points.device).repeat(count, landmarks.points.shape[1], 1)
    for tolerance in tolerances:
        matches = match(surface, reflect(skin.points, normal, offset), reflect(skin.guides, normal, 0 * offset))
        misses = reflect(landmarks.points, normal, offset) - landmarks.guides
        trusted = skin.weights * matches.weights(tolerance)
        robust = landmarks.weights / (1 + misses.square().sum(-1) / (2 * tolerance) ** 2).square()
        directions = torch.cat([matches.normals, axes], 1)
        residuals = torch.cat([matches.height, misses.flatten(1)], 1)

        side, facing = points @ normal[..., None] - offset[:, None, None], directions @ normal[..., None]
        by_normal = -2 * (facing * points + side * directions)
        # The normal stays near +x, so its y and z are the free parameters.
        by_tilt = by_normal[..., 1:] - by_normal[..., :1] * (normal[:, 1:] / normal[:, :1])[:, None]
        rows = torch.cat([by_tilt, 2 * facing], -1)
        weighted = rows.mT * torch.cat([trusted, robust.repeat_interleave(3, 1)], 1)[:, None]
        step = solve_damped(weighted @ rows, 1e-4, -(weighted @ residuals[..., None])[..., 0]).clamp(-0.1, 0.1)
        tilt = normal[:, 1:] + step[:, :2]
        normal = normalize(torch.cat([(1 - tilt.square().sum(1, True)).clamp_min(0.1).sqrt(), tilt], 1), dim=1)
        offset = offset + step[:, 2]
    return Midplane(normal, offset, trusted.sum(1))
