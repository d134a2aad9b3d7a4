"""What the thesis's four rankers share: they see the 400 grid features, or a selected few of them."""

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.stages.ranking.features import GRID_FEATURES
from facenet3d.stages.ranking.protocol import Ranker
from facenet3d.stages.ranking.selection import best_first


def standard_ranks(severity: Float[Tensor, " N"]) -> Float[Tensor, " N"]:
    """Ranks with mean 0 and variance 1. Ties share theirs."""
    ranks = (severity[:, None] - severity).sign().sum(1).float()
    return ranks / ranks.square().mean().sqrt().clamp_min(1e-9)


class GridRanker(Ranker):
    typical: Tensor
    mean: Tensor
    scale: Tensor
    selected: Tensor

    def __init__(self, feature_count: int = GRID_FEATURES) -> None:
        super().__init__()
        self.feature_count = feature_count
        for name in ("typical", "scale", "selected"):
            self.register_buffer(name, torch.ones(GRID_FEATURES))
        self.register_buffer("mean", torch.zeros(GRID_FEATURES))

    def inputs(self, features: Float[Tensor, "... D"]) -> Float[Tensor, "... 400"]:
        """Standardised, with their long tails drawn in; 0 where not selected."""
        return ((features[..., :GRID_FEATURES] / self.typical).log1p() - self.mean) / self.scale * self.selected

    def learn(self, inputs: Float[Tensor, "N 400"], ranks: Float[Tensor, " N"]) -> None:
        raise NotImplementedError

    def fit(
        self, features: Float[Tensor, "N D"], severity: Float[Tensor, " N"], chosen: list[int] | None = None
    ) -> None:
        """Selects `feature_count` features from these scans alone, unless they are `chosen` already."""
        self.typical.copy_(features[:, :GRID_FEATURES].mean(0).clamp_min(1e-6))
        drawn_in = (features[:, :GRID_FEATURES] / self.typical).log1p()
        self.mean.copy_(drawn_in.mean(0))
        self.scale.copy_(drawn_in.std(0).clamp_min(1e-3))
        if self.feature_count < GRID_FEATURES:
            self.selected.zero_()[chosen or best_first(features, standard_ranks(severity), self.feature_count)] = 1
        self.learn(self.inputs(features), standard_ranks(severity))
        self.freeze_reference(features)
