"""RankNet (thesis §7.4; Burges 2005), constrained so that more asymmetry never lowers the score."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import softplus

#: RD, AD, CD and ED on the 10 by 10 grid, and then the rest of `ranking.features`.
GRID_FEATURES, SUMMARY_FEATURES = 400, 13
REFERENCE_SCORES = 256
_HIDDEN = 12
# How far each reference score's step is smeared, as a share of the scores' standard deviation.
_SMOOTHING = 0.03


class RankNet(nn.Module):
    typical: Tensor
    reference: Tensor

    def __init__(self) -> None:
        super().__init__()
        count = GRID_FEATURES + SUMMARY_FEATURES
        start = torch.where(torch.arange(count) < GRID_FEATURES, -8.0, -2.5)
        self.inner = nn.Parameter(start[:, None] + 0.5 * torch.randn(count, _HIDDEN))
        self.bias = nn.Parameter(-torch.linspace(0, 2, _HIDDEN))
        self.outer = nn.Parameter(torch.zeros(_HIDDEN))
        self.register_buffer("typical", torch.ones(count))  # each feature's mean in training
        self.register_buffer("reference", torch.linspace(-1, 1, REFERENCE_SCORES))  # the reference cohort's quantiles

    def forward(self, features: Float[Tensor, "... D"]) -> Float[Tensor, "..."]:
        """Scores of non-negative features. Positive weights and rising activations keep them monotonic."""
        hidden = (features / self.typical).log1p() @ softplus(self.inner) + self.bias
        return hidden.asinh() @ softplus(self.outer)

    def severity(self, features: Float[Tensor, "... D"]) -> Float[Tensor, "..."]:
        """The score's place in the reference cohort, 0 to 100. Heavy tails keep the map strictly rising."""
        above = (self(features)[..., None] - self.reference).double() / (_SMOOTHING * self.reference.std())
        return 100 * (0.5 + above.atan().mean(-1) / torch.pi)
