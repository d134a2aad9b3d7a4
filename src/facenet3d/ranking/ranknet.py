"""RankNet as in thesis §7.4: one hidden layer, trained on the cross entropy of pairs (Burges 2005)."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from facenet3d.models.ranker import GRID_FEATURES, pair_entropy
from facenet3d.ranking.grid_ranker import GridRanker, minimise

_HIDDEN = 10  # RankLib's default
# Divided by the number of scans, so that the data outweigh it as they grow.
_WEIGHT_DECAY = 0.3


class RankNet(GridRanker):
    def __init__(self, feature_count: int = GRID_FEATURES) -> None:
        super().__init__(feature_count)
        random = torch.Generator().manual_seed(0)
        self.inner = nn.Parameter(0.05 * torch.randn(GRID_FEATURES, _HIDDEN, generator=random))
        self.bias = nn.Parameter(torch.linspace(-1, 1, _HIDDEN))
        self.outer = nn.Parameter(torch.full((_HIDDEN,), 0.3))

    def _score(self, inputs: Tensor) -> Tensor:
        return (inputs @ self.inner + self.bias).tanh() @ self.outer

    def forward(self, features: Float[Tensor, "... D"]) -> Float[Tensor, "..."]:
        return self._score(self.inputs(features))

    def learn(self, inputs: Float[Tensor, "N 400"], ranks: Float[Tensor, " N"]) -> None:
        def loss() -> Tensor:
            decay = _WEIGHT_DECAY / len(ranks) * (self.inner.square().sum() + self.outer.square().sum())
            return pair_entropy(self._score(inputs), ranks) + decay

        minimise(self.parameters(), loss, 40)
