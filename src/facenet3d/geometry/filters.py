"""Smoothing of images and of values on a mesh."""

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import pad

from facenet3d.geometry.mesh import sum_by, take


def gaussian_blur(image: Float[Tensor, "... H H"], sigma_px: float) -> Float[Tensor, "... H H"]:
    steps = torch.arange(image.shape[-1], device=image.device, dtype=image.dtype)
    # Clamping the exponent keeps denormal numbers, which are slow on CPU, out of the kernel.
    exponent = (steps[:, None] - steps).square() / (2 * sigma_px**2)
    kernel = (-exponent.clamp_max(12)).exp() * (exponent < 12)
    kernel = kernel / kernel.sum(1, keepdim=True)
    return kernel @ image @ kernel.T


def masked_blur(image: Float[Tensor, "... H H"], mask: Tensor, sigma_px: float) -> Float[Tensor, "... H H"]:
    """A Gaussian blur in which only the pixels of `mask` count."""
    weight = mask.to(image.dtype)
    return gaussian_blur(image * weight, sigma_px) / gaussian_blur(weight, sigma_px).clamp_min(1e-6)


def dilate(image: Float[Tensor, "... H W"], radius_px: int = 1) -> Float[Tensor, "... H W"]:
    """The maximum over a square about each pixel."""
    for _ in range(radius_px):
        image = pad(image, (1, 1, 1, 1), value=-torch.inf)
        image = torch.maximum(torch.maximum(image[..., :-2], image[..., 2:]), image[..., 1:-1])
        image = torch.maximum(torch.maximum(image[..., :-2, :], image[..., 2:, :]), image[..., 1:-1, :])
    return image


def close_pits(image: Float[Tensor, "... H W"], radius_px: int = 1) -> Float[Tensor, "... H W"]:
    """Morphological closing: fills the pits and slits that the square does not fit into."""
    return -dilate(-dilate(image, radius_px), radius_px)


def relax(values: Float[Tensor, "V ..."], edges: Int[Tensor, "E 2"], steps: int) -> Float[Tensor, "V ..."]:
    """Laplacian smoothing: each step moves every vertex's value half way to its neighbours' mean."""
    start, end = torch.cat([edges, edges.flip(1)]).T.contiguous()
    degree = torch.bincount(start, minlength=len(values)).clamp_min(1).view(-1, *[1] * (values.ndim - 1))
    for _ in range(steps):
        values = (values + sum_by(take(values, end), start, len(values)) / degree) / 2
    return values


def smoothstep(values: Tensor, start: float, end: float) -> Tensor:
    """0 at `start`, 1 at `end`, and a smooth ramp between them."""
    t = ((values - start) / (end - start)).clamp(0, 1)
    return t * t * (3 - 2 * t)
