"""What the differentiable classifiers share. Each holds M binary models of one feature vector."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

# Rows scored at once, which bounds the memory of the hidden layer.
_ROWS = 4096


class Head(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))

    def standardised(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.scale

    @torch.no_grad()
    def prepare(self, features: Float[Tensor, "N D"], labels: Float[Tensor, "N M"]) -> None:
        """Sets what is taken from the training data and not learnt."""
        self.mean.copy_(features.mean(0))
        self.scale.copy_(features.std(0).clamp_min(1e-6))

    def loss(self, features: Float[Tensor, "N D"], labels: Float[Tensor, "N M"], weights: Tensor) -> Tensor:
        """Each model's weights sum to about 1."""
        raise NotImplementedError

    def calibrate(self, features: Float[Tensor, "N D"], labels: Float[Tensor, "N M"], weights: Tensor) -> None:
        """Fits scores to probabilities on held-out data, unless the loss has done so."""

    def probability(self, features: Float[Tensor, "... D"]) -> Float[Tensor, "... M"]:
        """For a prior of one half. `forward` gives its logit."""
        rows = features.flatten(0, -2)
        chunks = rows.split(_ROWS if rows.device.type == "cpu" else 64 * _ROWS)
        return torch.cat([self(chunk) for chunk in chunks]).sigmoid().unflatten(0, features.shape[:-1])
