"""RankBoost (thesis §7.4; Freund 2003): a weighted vote of thresholds on single features.

Each threshold is a steep sigmoid and not a step, so that gradients pass through it.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from facenet3d.core.ranges import Count
from facenet3d.stages.ranking.features import GRID_FEATURES
from facenet3d.stages.ranking.grid_ranker import GridRanker

_THRESHOLDS = 10
_STEEPNESS = 12.0  # for each standard deviation


class RankBoost(GridRanker):
    """`ranker=rankboost`, with one threshold a round."""

    feature: Tensor

    def __init__(self, feature_count: int = GRID_FEATURES, rounds: Count = 100) -> None:
        super().__init__(feature_count)
        self.thresholds, self.votes = nn.Parameter(torch.zeros(rounds)), nn.Parameter(torch.zeros(rounds))
        self.register_buffer("feature", torch.zeros(rounds, dtype=torch.long))

    def forward(self, features: Float[Tensor, "... D"]) -> Float[Tensor, "..."]:
        return (_STEEPNESS * (self.inputs(features)[..., self.feature] - self.thresholds)).sigmoid() @ self.votes

    @torch.no_grad()
    def learn(self, inputs: Float[Tensor, "N 400"], ranks: Float[Tensor, " N"]) -> None:
        thresholds = inputs.quantile((torch.arange(_THRESHOLDS, device=inputs.device) + 0.5) / _THRESHOLDS, 0)
        weak = ((_STEEPNESS * (inputs[:, None] - thresholds)).clamp(-20, 20).sigmoid() * self.selected).flatten(1)
        pairs = (ranks[:, None] > ranks).float()
        for number in range(len(self.votes)):
            pairs /= pairs.sum().clamp_min(1e-30)
            # Over the pairs' weights: how much more each weak ranker gives the worse scan than the milder.
            edges = (pairs.sum(1) - pairs.sum(0)) @ weak
            best = edges.abs().argmax()
            self.feature[number], self.thresholds[number] = best % GRID_FEATURES, thresholds.flatten()[best]
            self.votes[number] = edges[best].clamp(-0.99, 0.99).atanh()
            pairs *= (self.votes[number] * (weak[:, best] - weak[:, best, None])).exp()
