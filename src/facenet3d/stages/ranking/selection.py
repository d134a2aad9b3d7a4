"""Best-first feature selection (thesis §7.5.3), with the merit that WEKA pairs it with: Hall's CFS."""

import heapq

from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.stages.ranking.features import GRID_FEATURES

# The search ends after so many expansions that found nothing better.
_STALE_EXPANSIONS = 5
_QUEUED_PER_EXPANSION = 20


def best_first(features: Float[Tensor, "N D"], target: Float[Tensor, " N"], count: int) -> list[int]:
    """`count` grid features that correlate with the target and little with each other, in the order of choice.

    The merit of k features is Σ |r(feature, target)| / √(Σ Σ |r(feature, feature)|).
    """
    grid = features[:, :GRID_FEATURES].double()
    grid = (grid / grid.mean(0).clamp_min(1e-9)).log1p()
    unit = normalize(grid - grid.mean(0), dim=0)
    relevance = (unit.T @ normalize(target.double() - target.mean(), dim=0)).abs()
    overlap = (unit.T @ unit).abs().fill_diagonal_(1)

    # It goes straight down to `count` features, and then back to the open subsets of most merit.
    queue: list[tuple[float, list[int]]] = [(0.0, [])]
    seen, stale, best = set(), 0, (0, 0.0, list[int]())
    while queue and stale < _STALE_EXPANSIONS:
        subset = heapq.heappop(queue)[1] if best[0] == count else best[2]
        merits = (relevance[subset].sum() + relevance) / (
            overlap[subset][:, subset].sum() + 2 * overlap[subset].sum(0) + 1
        ).sqrt()
        merits[subset] = -1
        stale += 1
        for merit, feature in zip(*(each.tolist() for each in merits.topk(_QUEUED_PER_EXPANSION)), strict=True):
            if (members := frozenset(longer := [*subset, feature])) not in seen:
                seen.add(members)
                if (len(longer), merit) > best[:2]:
                    stale, best = 0, (len(longer), merit, longer)
                elif len(longer) < count:
                    heapq.heappush(queue, (-merit, longer))
    return best[2]
