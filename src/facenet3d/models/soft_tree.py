"""Decision trees that gradients pass through, in the place of WEKA's REPTree (after Frosst and Hinton 2017).

Each node sends a share sigmoid(w · x + b) of a sample to the right, and each leaf holds a probability. A
penalty on the weights does what pruning does: a node that explains little stops splitting.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from facenet3d.models.heads import Head

_PRUNING = 1e-5


class SoftTrees(Head):
    def __init__(self, features: int, models: int, depth: int) -> None:
        super().__init__(features)
        self.depth = depth
        self.splits = nn.Parameter(torch.randn(2**depth - 1, models, features) / features**0.5)
        self.thresholds = nn.Parameter(torch.zeros(2**depth - 1, models, 1))
        self.leaves = nn.Parameter(0.5 * torch.randn(2**depth, models, 1))

    def forward(self, features: Float[Tensor, "N D"]) -> Float[Tensor, "N M"]:
        right = (self.splits @ self.standardised(features).T + self.thresholds).clamp(-15, 15).sigmoid()
        value = self.leaves.sigmoid()
        for level in reversed(range(self.depth)):
            low, high = value.chunk(2)
            value = low.lerp(high, right[2**level - 1 : 2 ** (level + 1) - 1])
        return value[0].T.logit(1e-6)

    def own_probability(self, features: Float[Tensor, "B M C D"]) -> Float[Tensor, "B M C"]:
        """Where each model has samples of its own."""
        return self.probability(features).diagonal(dim1=1, dim2=3).mT

    def loss(self, features: Float[Tensor, "N D"], labels: Float[Tensor, "N M"], weights: Tensor) -> Tensor:
        entropy = binary_cross_entropy_with_logits(self(features), labels, weights, reduction="sum")
        return entropy + _PRUNING * self.splits.square().sum()
