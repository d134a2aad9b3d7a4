"""The cylindrical grid of thesis §7.3, on the unit face with the mid-facial plane at x = 0."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.geometry.mesh import sum_by
from facenet3d.geometry.transforms import angle_deg, mirror

#: Patches along each direction of one half of the grid.
PATCHES = 10
#: The cylinder's axis is vertical, in the plane, and this many face widths behind the face: near the ears.
AXIS_Z = -1.0
# Surface this far behind the mouth corners is the inside of the mouth or of a cleft, which scanners
# catch by chance.
_DEEPEST = 0.2
_BEYOND_ALAE = 1.1


@dataclass(frozen=True)
class Area:
    """A part of the face that is symmetric about the plane."""

    top: Float[Tensor, "B 1"]
    bottom: Float[Tensor, "B 1"]
    half_angle: Float[Tensor, "B 1"]
    back: Float[Tensor, "B 1"]

    @classmethod
    def _between(cls, points: Float[Tensor, "B K 3"], bottom: str, half_angle: Tensor) -> "Area":
        def mean(names: str, axis: int) -> Tensor:
            return points[:, anatomy.indices(names), axis].mean(1, keepdim=True)

        return cls(mean("se", 1), mean(bottom, 1), half_angle, mean("ch", 2) - _DEEPEST)

    @classmethod
    def nose_and_upper_lip(cls, points: Float[Tensor, "B K 3"]) -> "Area":
        """Chapter 8's: from the sellion down to the stomion, and a little wider than the wider ala."""
        alae = _azimuth(points[:, anatomy.indices("ac")]).abs().amax(1, keepdim=True)
        return cls._between(points, "sto", _BEYOND_ALAE * alae)

    @classmethod
    def bridge_to_mouth(cls, points: Float[Tensor, "B K 3"]) -> "Area":
        """Chapter 7's: from the sellion down and out to the mouth corners."""
        return cls._between(points, "ch", _azimuth(points[:, anatomy.indices("ch")]).abs().mean(1, keepdim=True))

    def patch(self, points: Float[Tensor, "B N 3"]) -> tuple[Int[Tensor, "B N"], Bool[Tensor, "B N"]]:
        """Each point's patch, counted by side (right first), row and column; and whether it is in the area."""
        row = (self.top - points[..., 1]) / (self.top - self.bottom)
        column = _azimuth(points).abs() / self.half_angle
        inside = (row >= 0) & (row < 1) & (column < 1) & (points[..., 2] > self.back)
        number = ((points[..., 0] > 0) * PATCHES + (row * PATCHES).long()) * PATCHES + (column * PATCHES).long()
        return number * inside, inside

    def means(
        self, points: Float[Tensor, "B N 3"], weights: Float[Tensor, "B N"], values: Float[Tensor, "B N C"]
    ) -> tuple[Float[Tensor, "2 B rows columns C"], Bool[Tensor, "B rows columns"]]:
        """The mean in each patch of the right and of the left half, and where both hold points. An empty one has 1."""
        number, inside = self.patch(points)
        number = number + 2 * PATCHES**2 * torch.arange(len(points), device=points.device)[:, None]
        counted = torch.cat([values * weights[..., None], weights[..., None]], -1).where(inside[..., None], 0)
        sums = sum_by(counted.flatten(0, 1), number.flatten(), len(points) * 2 * PATCHES**2)
        sums = sums.view(len(points), 2, PATCHES, PATCHES, -1).transpose(0, 1)
        filled = sums[..., -1:] > 0
        sums = sums.where(filled, 1)  # 0 / 0 would spoil the gradients of the other patches too.
        return sums[..., :-1] / sums[..., -1:], filled.all(0)[..., 0]


def _azimuth(points: Tensor) -> Tensor:
    return torch.atan2(points[..., 0], points[..., 2] - AXIS_Z)


def difference(
    area: Area, points: Float[Tensor, "B N 3"], weights: Float[Tensor, "B N"], values: Float[Tensor, "B N"]
) -> Float[Tensor, "B rows columns"]:
    """|left - right| of the patch means: eqs. 7.1, 7.3 and 7.4. NaN where either patch is empty."""
    (right, left), filled = area.means(points, weights, values[..., None])
    return (left - right)[..., 0].abs().where(filled, torch.nan)


def radius_difference(area: Area, points: Float[Tensor, "B N 3"], weights: Tensor) -> Float[Tensor, "B rows columns"]:
    """RD, eq. 7.1."""
    return difference(area, points, weights, torch.hypot(points[..., 0], points[..., 2] - AXIS_Z))


def angle_difference_deg(
    area: Area, points: Float[Tensor, "B N 3"], weights: Tensor, normals: Tensor
) -> Float[Tensor, "B rows columns"]:
    """AD: the angle between a patch's normal and its partner's mirrored normal."""
    (right, left), filled = area.means(points, weights, normals)
    return angle_deg(left, mirror(right)).where(filled, torch.nan)
