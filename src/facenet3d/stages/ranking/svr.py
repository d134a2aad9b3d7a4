"""SVM regression on the rank (thesis §7.4)."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from facenet3d.core.ranges import NotNegative, Positive
from facenet3d.stages.ranking.features import GRID_FEATURES
from facenet3d.stages.ranking.linear import LinearRegression
from facenet3d.stages.ranking.protocol import minimise

# The loss's corner is rounded over each of these in turn, which lets a gradient method reach it.
_ROUNDINGS = (0.3, 0.03, 0.003)


class SVMRegression(LinearRegression):
    """`ranker=svr`: a linear kernel, as is WEKA's default. `tube` is its half width in standard deviations."""

    def __init__(self, feature_count: int = GRID_FEATURES, cost: Positive = 1.0, tube: NotNegative = 0.1) -> None:
        super().__init__(feature_count)
        self.cost, self.tube = cost, tube

    def learn(self, inputs: Float[Tensor, "N 400"], ranks: Float[Tensor, " N"]) -> None:
        for rounding in _ROUNDINGS:

            def loss(rounding: float = rounding) -> Tensor:
                outside = ((inputs @ self.weights + self.bias - ranks).abs() - self.tube).relu()
                hinge = nn.functional.smooth_l1_loss(outside, torch.zeros_like(outside), reduction="sum", beta=rounding)
                return self.weights.square().sum() / 2 + self.cost * hinge

            minimise(self.parameters(), loss, 60)
