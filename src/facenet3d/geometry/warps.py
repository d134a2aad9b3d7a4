"""Smooth displacement fields through control points."""

import torch
from jaxtyping import Float
from torch import Tensor


def _distances(points: Tensor, controls: Tensor) -> Tensor:
    return torch.cdist(points.double(), controls.double())


def gaussian_weights(
    points: Float[Tensor, "... N 3"], controls: Float[Tensor, "... K 3"], sigma: float | Tensor, ridge: float
) -> Float[Tensor, "... N K"]:
    """Weights that spread values from the controls to the points, fading to 0 over about `sigma`.

    This is the posterior mean of a Gaussian process whose noise variance is `ridge` times its own.
    """

    def kernel(at: Tensor) -> Tensor:
        return (-0.5 * (_distances(at, controls) / sigma).square()).clamp_min(-30).exp()

    gram = kernel(controls) + ridge * torch.eye(controls.shape[-2], device=controls.device)
    return (kernel(points) @ torch.linalg.inv_ex(gram).inverse).to(points.dtype)


def spline_weights(points: Float[Tensor, "N 3"], controls: Float[Tensor, "K 3"]) -> Float[Tensor, "N K"]:
    """Weights of the thin-plate spline in 3D, whose kernel is |r|. It reproduces affine maps exactly."""

    def rows(at: Tensor) -> Tensor:
        return torch.cat([_distances(at, controls), at.double(), torch.ones_like(at[:, :1]).double()], 1)

    top = rows(controls)
    system = torch.cat([top, torch.nn.functional.pad(top[:, -4:].T, (0, 4))])
    return (rows(points) @ torch.linalg.inv(system)[:, :-4]).to(points.dtype)
