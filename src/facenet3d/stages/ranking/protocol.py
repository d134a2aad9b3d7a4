"""The ranking stage: what every ranker shares."""

from collections.abc import Callable, Iterable
from typing import Protocol, runtime_checkable

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from facenet3d.core.errors import UsageError

_REFERENCE_SCORES, _FITTING_STEPS = 256, 40
# How far each reference score's step is smeared, as a share of the scores' standard deviation.
_SMOOTHING = 0.03


@runtime_checkable
class SeverityRanker(Protocol):
    """`ranker=`: from features to a severity. `Ranker` does most of that for a torch module."""

    def severity(self, features: Float[Tensor, "... 414"]) -> Float[Tensor, "..."]:
        """From 0 to 100; higher is more severe."""


class Ranker(nn.Module):
    """A subclass defines `forward`, from features (..., 414) to scores (...); higher is more severe.

    The features are the 400 of the grid, and then those of `SUMMARY_FEATURES`. `feature(features, name)` picks one.
    """

    reference: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("reference", torch.zeros(_REFERENCE_SCORES))

    @property
    def is_fitted(self) -> bool:
        return bool(self.reference.any())

    def _scores(self, features: Float[Tensor, "N D"]) -> Float[Tensor, " N"]:
        if (scores := self(features)).shape != features.shape[:-1]:
            raise UsageError(f"a ranker must give scores of shape ({len(features)},), not {tuple(scores.shape)}")
        return scores

    def fit(self, features: Float[Tensor, "N D"], severity: Float[Tensor, " N"]) -> None:
        """Learns the order of `severity`, in which ties say nothing, and makes these scans the reference."""
        if parameters := list(self.parameters()):
            minimise(parameters, lambda: pair_entropy(self._scores(features), severity), _FITTING_STEPS)
        self.freeze_reference(features)

    @torch.no_grad()
    def freeze_reference(self, features: Float[Tensor, "N D"]) -> None:
        """Makes these scans the reference cohort of the severity scale."""
        shares = (torch.arange(_REFERENCE_SCORES, device=features.device) + 0.5) / _REFERENCE_SCORES
        self.reference.copy_(self._scores(features).quantile(shares))

    def severity(self, features: Float[Tensor, "... D"]) -> Float[Tensor, "..."]:
        """The score's place in the reference cohort, 0 to 100. Heavy tails keep the map strictly rising."""
        width = _SMOOTHING * self.reference.std().clamp_min(1e-9)
        return 100 * (0.5 + ((self(features)[..., None] - self.reference).double() / width).atan().mean(-1) / torch.pi)


def minimise(parameters: Iterable[Tensor], loss: Callable[[], Tensor], steps: int) -> None:
    optimiser = torch.optim.LBFGS(parameters, max_iter=steps, history_size=20, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        (value := loss()).backward()
        return value

    optimiser.step(evaluate)


def pair_entropy(scores: Float[Tensor, "... N"], severity: Float[Tensor, " N"]) -> Float[Tensor, ""]:
    """RankNet's loss: the mean cross entropy over every ordered pair."""
    gaps = scores[..., None] - scores[..., None, :]
    worse = (severity[:, None] > severity).to(scores.dtype).expand_as(gaps)
    return binary_cross_entropy_with_logits(gaps, worse, worse, reduction="sum") / worse.sum().clamp_min(1)
