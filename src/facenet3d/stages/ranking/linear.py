"""Linear regression on the rank (thesis §7.4)."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from facenet3d.stages.ranking.features import GRID_FEATURES
from facenet3d.stages.ranking.grid_ranker import GridRanker


class LinearRegression(GridRanker):
    """`ranker=linear`."""

    def __init__(self, feature_count: int = GRID_FEATURES) -> None:
        super().__init__(feature_count)
        self.weights, self.bias = nn.Parameter(torch.zeros(GRID_FEATURES)), nn.Parameter(torch.zeros(()))

    def forward(self, features: Float[Tensor, "... D"]) -> Float[Tensor, "..."]:
        return self.inputs(features) @ self.weights + self.bias

    @torch.no_grad()
    def learn(self, inputs: Float[Tensor, "N 400"], ranks: Float[Tensor, " N"]) -> None:
        """Least squares. With more features than scans, the shortest of the solutions."""
        self.weights.copy_(torch.linalg.pinv(inputs.double(), rtol=1e-5) @ ranks.double())
