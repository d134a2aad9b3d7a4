"""What every ranker shares: its features, and the map from its score to a severity."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

#: RD, AD, CD and ED on the 10 by 10 grid, and then the rest of `ranking.features`.
GRID_FEATURES, SUMMARY_FEATURES = 400, 14
_REFERENCE_SCORES = 256
# How far each reference score's step is smeared, as a share of the scores' standard deviation.
_SMOOTHING = 0.03


class Ranker(nn.Module):
    """`forward` scores features (..., D); higher is more severe."""

    reference: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("reference", torch.linspace(-1, 1, _REFERENCE_SCORES))

    def fit(self, features: Float[Tensor, "N D"], severity: Float[Tensor, " N"]) -> None:
        """Learns the order of `severity`, in which ties say nothing, and makes these scans the reference."""
        raise NotImplementedError

    @torch.no_grad()
    def freeze_reference(self, features: Float[Tensor, "N D"]) -> None:
        """Makes these scans the reference cohort of the severity scale."""
        shares = (torch.arange(_REFERENCE_SCORES, device=features.device) + 0.5) / _REFERENCE_SCORES
        self.reference.copy_(self(features).quantile(shares))

    def severity(self, features: Float[Tensor, "... D"]) -> Float[Tensor, "..."]:
        """The score's place in the reference cohort, 0 to 100. Heavy tails keep the map strictly rising."""
        width = _SMOOTHING * self.reference.std().clamp_min(1e-9)
        return 100 * (0.5 + ((self(features)[..., None] - self.reference).double() / width).atan().mean(-1) / torch.pi)


def pair_entropy(scores: Float[Tensor, "... N"], severity: Float[Tensor, " N"]) -> Float[Tensor, ""]:
    """RankNet's loss: the mean cross entropy over every ordered pair."""
    gaps = scores[..., None] - scores[..., None, :]
    worse = (severity[:, None] > severity).to(scores.dtype).expand_as(gaps)
    return binary_cross_entropy_with_logits(gaps, worse, worse, reduction="sum") / worse.sum().clamp_min(1)
