"""The default ranker: RankNet (Burges 2005), constrained so that more asymmetry never lowers the score."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from facenet3d.core.ranges import Count
from facenet3d.stages.ranking.features import GRID_FEATURES, SUMMARY_FEATURES
from facenet3d.stages.ranking.protocol import Ranker, pair_entropy

# Real faces are not simulated ones. Noise on the features keeps the ranker from leaning on a few. The last three
# are whether there is a cleft, the network's estimate of a second one's extent, which carries over least, and
# whether there are two.
_FEATURE_NOISE = (0.25,) * (GRID_FEATURES + len(SUMMARY_FEATURES) - 3) + (0.0, 2.0, 0.0)
# A hundred patches' own noise averages out, which would make the grids seem the surest features. So each grid's
# patches also share one factor.
_GRID_NOISE, _GRIDS = 1.5, 4
# No factor disturbs a patch that is nearly always 0, so only this keeps its weight small.
_PATCH_DECAY = 0.01
_STEPS, _RATE, _MOST_AT_ONCE = 150, 0.03, 256


def noisy(features: Float[Tensor, "N D"], normal: Callable[[int, int], Tensor]) -> Float[Tensor, "N D"]:
    """`normal` draws standard normal numbers of a shape."""
    own = features.new_tensor(_FEATURE_NOISE) * normal(*features.shape)
    shared = _GRID_NOISE * normal(len(features), _GRIDS).repeat_interleave(GRID_FEATURES // _GRIDS, 1)
    return features * (own + pad(shared, (0, len(SUMMARY_FEATURES)))).exp()


class MonotoneRankNet(Ranker):
    """`ranker=monotone`: RankNet with positive weights and so many hidden units, on all the features."""

    typical: Tensor
    #: Its file in a bundle. Any other ranker's is `ranker_` and its name.
    part = "ranker"

    def __init__(self, hidden: Count = 12) -> None:
        super().__init__()
        count = GRID_FEATURES + len(SUMMARY_FEATURES)
        start = torch.where(torch.arange(count) < GRID_FEATURES, -8.0, -2.5)
        self.inner = nn.Parameter(start[:, None] + 0.5 * torch.randn(count, hidden))
        self.bias = nn.Parameter(-torch.linspace(0, 2, hidden))
        self.outer = nn.Parameter(torch.zeros(hidden))
        self.register_buffer("typical", torch.ones(count))

    def prepare(self, features: Float[Tensor, "N D"]) -> None:
        """Each feature is scaled by its mean, and a patch by at least its grid's.

        On the cheek's or the bridge's own scale, one sharp point of a coarse mesh would outweigh a cleft.
        """
        mean = features.mean(0).clamp_min(1e-6)
        grids = mean[:GRID_FEATURES].view(_GRIDS, -1)
        self.typical.copy_(torch.cat([grids.maximum(grids.mean(1, keepdim=True)).flatten(), mean[GRID_FEATURES:]]))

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

    def loss(self, features: Float[Tensor, "N D"], severity: Float[Tensor, " N"]) -> Float[Tensor, ""]:
        patch_weights = softplus(self.inner[:GRID_FEATURES]) @ softplus(self.outer)
        return pair_entropy(self(features), severity) + _PATCH_DECAY * patch_weights.square().sum()

    def fit(self, features: Float[Tensor, "N D"], severity: Float[Tensor, " N"]) -> None:
        """Goes on from the weights that it has, so that a few dozen scans are enough."""
        optimiser, random = torch.optim.Adam(self.parameters(), _RATE), torch.Generator().manual_seed(0)
        for _ in range(_STEPS):
            some = torch.randperm(len(features), generator=random)[:_MOST_AT_ONCE]
            optimiser.zero_grad()
            self.loss(noisy(features[some], partial(torch.randn, generator=random)), severity[some]).backward()
            optimiser.step()
        self.freeze_reference(features)
