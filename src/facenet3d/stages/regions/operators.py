"""The low-level operators of thesis §5.1, from mean curvature H and Gaussian curvature K in 1/mm and 1/mm²."""

import torch
from jaxtyping import Int
from torch import Tensor

#: H and K are never exactly 0. Below these they count as 0: a radius of about 10 cm and 5 cm.
FLAT_H_PER_MM, FLAT_K_PER_MM2 = 0.01, 0.0004
BESL_JAIN = ("saddle valley", "minimal", "saddle ridge", "valley", "plane", "ridge", "pit", "peak")


def _half_difference(mean: Tensor, gaussian: Tensor, least: float) -> Tensor:
    """(κ1 - κ2) / 2. A `least` above 0 rounds it off where κ1 = κ2, so that it has a gradient there."""
    return ((mean.square() - gaussian).clamp_min(0) + least**2).sqrt()


def shape_index(mean: Tensor, gaussian: Tensor, least: float = 0) -> Tensor:
    """Eq. 5.1: 0 in a pit, 1/2 at a saddle, 1 on a peak. atan2 defines it also where κ1 = κ2."""
    return 0.5 - torch.atan2(mean, _half_difference(mean, gaussian, least)) / torch.pi


def curvedness(mean: Tensor, gaussian: Tensor, least: float = 0) -> Tensor:
    """Eq. 5.2: the root mean square of κ1 and κ2."""
    return torch.hypot(mean, _half_difference(mean, gaussian, least))


def besl_jain(mean: Tensor, gaussian: Tensor) -> Int[Tensor, "..."]:
    """Table 5.1, as positions in `BESL_JAIN`."""
    h, k = mean.sign() * (mean.abs() > FLAT_H_PER_MM), gaussian.sign() * (gaussian.abs() > FLAT_K_PER_MM2)
    return torch.where(k > 0, 6 + (mean < 0), 4 + 3 * k - h).long()
