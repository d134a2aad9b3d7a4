"""Cross-validation of a ranker by subject."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.stages.ranking.protocol import Ranker

FOLDS = 4


def folds_of(subjects: Sequence[str], severity: Float[Tensor, " N"]) -> Tensor:
    """Each scan's fold. A subject stays in one, and every fold gets its share of the mild and the severe."""
    order = list(dict.fromkeys(subjects[k] for k in severity.argsort(stable=True).tolist()))
    blocks = np.random.default_rng(0).permuted(np.tile(np.arange(FOLDS), (len(order) // FOLDS + 1, 1)), axis=1)
    fold = dict(zip(order, blocks.ravel().tolist(), strict=False))
    return torch.tensor([fold[subject] for subject in subjects])


def cross_validated(
    fitted: Callable[[Tensor, Tensor], Ranker],
    features: Float[Tensor, "N D"],
    severity: Tensor,
    subjects: Sequence[str],
) -> np.ndarray:
    """Each scan's severity by a ranker that was fitted, features and all, without its subject."""
    folds, found = folds_of(subjects, severity), torch.zeros(len(features), dtype=torch.float64)
    for fold in range(FOLDS):
        ranker = fitted(features[folds != fold], severity[folds != fold])
        with torch.no_grad():
            found[folds == fold] = ranker.severity(features[folds == fold])
    return found.numpy()
