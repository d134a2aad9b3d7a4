"""What lies on the skin, as thickness in canonical mm over the pixels of a range image."""

import torch
from jaxtyping import Bool, Float
from numpy.random import Generator
from torch import Tensor

from facenet3d.core.anatomy import Part
from facenet3d.geometry.filters import gaussian_blur, smoothstep
from facenet3d.simulation.noise import bump, log_uniform, normal, smooth_field, vector

Canonical = Float[Tensor, "H W 3"]


def grain(rng: Generator, like: Tensor, sigma_px: float) -> Float[Tensor, "H W"]:
    """Noise of unit variance."""
    field = gaussian_blur(normal(rng, *like.shape[:2]), sigma_px)
    return field / field.std()


def hair(
    rng: Generator, canonical: Canonical, parts: Tensor, grown: bool
) -> tuple[Float[Tensor, "H W"], Bool[Tensor, "H W"]]:
    """Its thickness, and where it hides the skin. With few lumps it is a cap or a scarf."""
    x, y, z = canonical.unbind(-1)
    front = rng.uniform(68, 108) if rng.random() < 0.85 else rng.uniform(50, 68)
    hairline = front + rng.normal(0, 0.12) * x - 55 * smoothstep(z, -45, -100) - 85 * smoothstep(z, -125, -165)
    cover = smoothstep(y - hairline + rng.uniform(0, 6) * grain(rng, x, 6), 0, rng.uniform(6, 22)) * (parts != Part.EAR)
    over_ears = torch.zeros_like(parts, dtype=torch.bool)
    if grown and rng.random() < 0.35:
        long = smoothstep(z, rng.uniform(-85, -55), -110) * smoothstep(y, -rng.uniform(40, 140), -20)
        cover, over_ears = torch.maximum(cover, long), (long > 0.3) & (parts == Part.EAR)
    lumps = 0.2 * smooth_field(rng, canonical, 70)[..., 0] + rng.uniform(0, 0.06) * grain(rng, x, 1.5)
    thickness = cover * (1 + lumps) * (rng.uniform(4, 24) if grown else rng.uniform(1, 6))
    return thickness, over_ears | (thickness > 3)


def brows(rng: Generator, canonical: Canonical) -> Float[Tensor, "H W"]:
    x, y, z = canonical.unbind(-1)
    arched = torch.stack([x.abs(), y + 0.012 * (x.abs() - 35) ** 2, z], -1)
    return bump(arched, vector([32, 56, -25]), vector([14, 3.5, 99])) * rng.uniform(0, 2) * (1 + 0.4 * grain(rng, x, 1))


def beard(rng: Generator, canonical: Canonical) -> Float[Tensor, "H W"]:
    """From stubble to a full beard, a goatee or a moustache."""
    x, y, z = canonical.unbind(-1)
    cover = smoothstep(y - 0.012 * x**2, -11, -19) * smoothstep(z, -105, -80) * smoothstep(y, -110, -85)
    cover *= smoothstep(bump(canonical, vector([0, -33, -15]), vector([20, 7, 99])), rng.uniform(0.7, 1.1), 0.3)
    cover *= smoothstep(x.abs(), rng.choice([38, 120, 120]), 25) * (y > rng.choice([-36, -200, -200, -200]))
    length = log_uniform(rng, 1, 5) + log_uniform(rng, 1, 22) * smoothstep(y, -40, -78)
    return cover * (length * (1 + 0.12 * grain(rng, x, 4)) + rng.uniform(0.1, 0.8) * grain(rng, x, rng.uniform(1, 2.5)))


def creases(rng: Generator, canonical: Canonical) -> Float[Tensor, "H W"]:
    """Folds from nose to mouth corner and under the eyes, which are no clefts. Negative: they sink in."""
    x, y, _ = (gaussian_blur(each, 2) for each in canonical.unbind(-1))
    beside = x.abs() - 20 - rng.uniform(9, 16) * smoothstep(y, 8, -32)
    width = rng.uniform(1.2, 3)
    fold = (beside / (2 * width)).tanh() * (-(beside / 9).square()).clamp_min(-20).exp() * 0.7
    fold -= (-(beside / width).square()).clamp_min(-20).exp()
    fold *= smoothstep(y, 6, -4) * smoothstep(y, -rng.uniform(35, 65), -25) * (1 + rng.normal(0, 0.25) * x.sign())
    under_eye = (y - rng.uniform(24, 30) - 0.02 * (x.abs() - 33) ** 2) / 1.8
    bags = (-under_eye.square() - ((x.abs() - 30) / 14).square()).clamp_min(-20).exp()
    return rng.uniform(0.2, 1.8) * fold - rng.uniform(0, 1) * bags


def tape(rng: Generator, canonical: Canonical) -> Bool[Tensor, "H W"]:
    """Where a strip runs across the upper lip, or holds a tube to one cheek."""
    x, y, z = canonical.unbind(-1)
    middle, half_length = (
        (0, rng.uniform(35, 60)) if rng.random() < 0.6 else (rng.choice([-1, 1]) * rng.uniform(25, 45), 16)
    )
    across = y + rng.uniform(13, 19) - rng.uniform(0, 0.3) * x.abs()
    return (across.abs() < rng.uniform(3.5, 6.5)) & ((x - middle).abs() < half_length) & (z > -70)
