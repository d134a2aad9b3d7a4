"""RankNet as in thesis §7.4: one hidden layer, trained on the cross entropy of pairs (Burges 2005)."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from facenet3d.core.ranges import Count, NotNegative
from facenet3d.stages.ranking.features import GRID_FEATURES
from facenet3d.stages.ranking.grid_ranker import GridRanker
from facenet3d.stages.ranking.protocol import minimise, pair_entropy


class RankNet(GridRanker):
    """`ranker=ranknet`. The weight decay is divided by the number of scans, so that data outweigh it as they grow."""

    def __init__(self, feature_count: int = GRID_FEATURES, hidden: Count = 10, weight_decay: NotNegative = 0.3) -> None:
        super().__init__(feature_count)
        self.weight_decay = weight_decay
        random = torch.Generator().manual_seed(0)
        self.inner = nn.Parameter(0.05 * torch.randn(GRID_FEATURES, hidden, generator=random))
        self.bias = nn.Parameter(torch.linspace(-1, 1, hidden))
        self.outer = nn.Parameter(torch.full((hidden,), 0.3))

    def _score(self, inputs: Tensor) -> Tensor:
        return (inputs @ self.inner + self.bias).tanh() @ self.outer

    def forward(self, features: Float[Tensor, "... D"]) -> Float[Tensor, "..."]:
        return self._score(self.inputs(features))

    def learn(self, inputs: Float[Tensor, "N 400"], ranks: Float[Tensor, " N"]) -> None:
        def loss() -> Tensor:
            decay = self.weight_decay / len(ranks) * (self.inner.square().sum() + self.outer.square().sum())
            return pair_entropy(self._score(inputs), ranks) + decay

        minimise(self.parameters(), loss, 40)
