"""The default ranker: RankNet (Burges 2005), constrained so that more asymmetry never lowers the score."""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from facenet3d.models.ranker import GRID_FEATURES, SUMMARY_FEATURES, Ranker, pair_entropy

# Real faces are not simulated ones. Noise on the features keeps the ranker from leaning on a few. The last three
# are whether there is a cleft, the network's estimate of a second one's extent, which carries over least, and
# whether there are two.
_FEATURE_NOISE = (0.4,) * (GRID_FEATURES + SUMMARY_FEATURES - 3) + (0.0, 2.0, 0.0)
_HIDDEN = 12
_STEPS, _RATE, _MOST_AT_ONCE = 150, 0.03, 256


def noisy(features: Float[Tensor, "N D"], normal: Float[Tensor, "N D"]) -> Float[Tensor, "N D"]:
    return features * (features.new_tensor(_FEATURE_NOISE) * normal).exp()


class MonotoneRankNet(Ranker):
    typical: Tensor

    def __init__(self) -> None:
        super().__init__()
        count = GRID_FEATURES + SUMMARY_FEATURES
        start = torch.where(torch.arange(count) < GRID_FEATURES, -8.0, -2.5)
        self.inner = nn.Parameter(start[:, None] + 0.5 * torch.randn(count, _HIDDEN))
        self.bias = nn.Parameter(-torch.linspace(0, 2, _HIDDEN))
        self.outer = nn.Parameter(torch.zeros(_HIDDEN))
        self.register_buffer("typical", torch.ones(count))  # each feature's mean in training

    def load_state_dict(self, state_dict: Any, strict: bool = True, assign: bool = False) -> Any:
        """A ranker of release 0.1.0 knows fewer features. The later ones get no weight, so its scores stay."""
        later = len(self.typical) - len(state_dict["typical"])
        inner, typical = (
            pad(state_dict["inner"], (0, 0, 0, later), value=-40.0),
            pad(state_dict["typical"], (0, later), value=1.0),
        )
        return super().load_state_dict(state_dict | {"inner": inner, "typical": typical}, strict, assign)

    def forward(self, features: Float[Tensor, "... D"]) -> Float[Tensor, "..."]:
        """Scores of non-negative features. Positive weights and rising activations keep them monotonic."""
        hidden = (features / self.typical).log1p() @ softplus(self.inner) + self.bias
        return hidden.asinh() @ softplus(self.outer)

    def fit(self, features: Float[Tensor, "N D"], severity: Float[Tensor, " N"]) -> None:
        """Goes on from the weights that it has, so that a few dozen scans are enough."""
        optimiser, random = torch.optim.Adam(self.parameters(), _RATE), torch.Generator().manual_seed(0)
        for _ in range(_STEPS):
            some = torch.randperm(len(features), generator=random)[:_MOST_AT_ONCE]
            normal = torch.randn(features[some].shape, generator=random)
            optimiser.zero_grad()
            pair_entropy(self(noisy(features[some], normal)), severity[some]).backward()
            optimiser.step()
        self.freeze_reference(features)
