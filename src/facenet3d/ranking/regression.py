"""The pointwise rankers of thesis §7.4: linear regression and SVM regression on the rank."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from facenet3d.models.ranker import GRID_FEATURES
from facenet3d.ranking.grid_ranker import GridRanker, minimise

#: The SVM's C, and the half width of its tube in standard deviations of the rank.
COST, TUBE = 1.0, 0.1
# The loss's corner is rounded over each of these in turn, which lets a gradient method reach it.
_ROUNDINGS = (0.3, 0.03, 0.003)


class LinearRegression(GridRanker):
    def __init__(self, feature_count: int = GRID_FEATURES) -> None:
        super().__init__(feature_count)
        self.weights, self.bias = nn.Parameter(torch.zeros(GRID_FEATURES)), nn.Parameter(torch.zeros(()))

    def forward(self, features: Float[Tensor, "... D"]) -> Float[Tensor, "..."]:
        return self.inputs(features) @ self.weights + self.bias

    @torch.no_grad()
    def learn(self, inputs: Float[Tensor, "N 400"], ranks: Float[Tensor, " N"]) -> None:
        """Least squares. With more features than scans, the shortest of the solutions."""
        self.weights.copy_(torch.linalg.pinv(inputs.double(), rtol=1e-5) @ ranks.double())


class SVMRegression(LinearRegression):
    """With a linear kernel, as is WEKA's default."""

    def learn(self, inputs: Float[Tensor, "N 400"], ranks: Float[Tensor, " N"]) -> None:
        for rounding in _ROUNDINGS:

            def loss(rounding: float = rounding) -> Tensor:
                outside = ((inputs @ self.weights + self.bias - ranks).abs() - TUBE).relu()
                hinge = nn.functional.smooth_l1_loss(outside, torch.zeros_like(outside), reduction="sum", beta=rounding)
                return self.weights.square().sum() / 2 + COST * hinge

            minimise(self.parameters(), loss, 60)
