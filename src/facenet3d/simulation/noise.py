"""Seeded smooth random fields."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from facenet3d.geometry.transforms import rotation_from_vector

_WAVES = 12


def vector(values: Sequence[object] | np.ndarray) -> Tensor:
    return torch.from_numpy(np.asarray(values, dtype=np.float32))


def normal(rng: Generator, *shape: int) -> Tensor:
    return torch.from_numpy(rng.standard_normal(shape, dtype=np.float32))


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_field(rng: Generator, points: Float[Tensor, "... 3"], wavelength: float, channels: int = 1) -> Tensor:
    """A random function (..., channels) of position with unit variance: a sum of plane waves."""
    frequencies = normal(rng, 3, _WAVES) * (2 * np.pi / wavelength / 3**0.5)
    waves = (points @ frequencies + vector(rng.uniform(0, 2 * np.pi, _WAVES))).sin()
    return waves @ normal(rng, _WAVES, channels) * (2 / _WAVES) ** 0.5


def bump(points: Float[Tensor, "... 3"], centre: Tensor, radii: Tensor | float) -> Float[Tensor, "..."]:
    """A Gaussian that is 1 at `centre`."""
    return (-0.5 * ((points - centre) / radii).square() @ torch.ones(3)).clamp_min(-20).exp()


def random_turn(rng: Generator, sigma_deg: float | Tensor, *shape: int) -> Float[Tensor, "... 3 3"]:
    """Rotations whose angle about each axis is normal."""
    return rotation_from_vector((normal(rng, *shape, 3) * sigma_deg).deg2rad())


def any_rotation(rng: Generator) -> Float[Tensor, "3 3"]:
    """A rotation drawn evenly from all."""
    return vector(Rotation.from_quat(rng.standard_normal(4)).as_matrix())
