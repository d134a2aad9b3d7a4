"""Statistics of registered faces. A vertex that is not on a scan's real surface has no say for that scan."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from facenet3d.geometry.transforms import Similarity, procrustes

#: The components use the vertices that are on this share of the scans.
COVERED_SHARE = 0.8
MOST_COMPONENTS = 30
_ALIGNMENTS, _REFILLS, _REFILL_COMPONENTS = 4, 3, 5
_SCANS_AT_ONCE = 256


def masked_mean(values: Float[Tensor, "S T C"], known: Bool[Tensor, "S T"]) -> Float[Tensor, "T C"]:
    """NaN where no scan knows it."""
    return values.where(known[..., None], 0).sum(0) / known.sum(0)[:, None]


def aligned(shapes: Float[Tensor, "S T 3"], known: Bool[Tensor, "S T"], area: Tensor, keep_size: bool) -> Tensor:
    """Generalised Procrustes analysis, by area. The mean keeps the face frame and the cohort's mean size."""
    shapes, start = shapes.clone(), masked_mean(shapes, known).nan_to_num()
    for _ in range(_ALIGNMENTS):
        mean = masked_mean(shapes, known).nan_to_num()
        mean = procrustes(mean, start, area * known.any(0))(mean)
        for some, flags in zip(shapes.split(_SCANS_AT_ONCE), known.split(_SCANS_AT_ONCE), strict=True):
            weights = area * flags
            fit = procrustes(some, mean, weights)
            if keep_size:
                middle = (weights[..., None] * some).sum(1, keepdim=True) / weights.sum(1)[:, None, None]
                fit = Similarity(
                    fit.rotation, torch.ones_like(fit.scale), (fit(middle) - middle @ fit.rotation.mT)[:, 0]
                )
            some.copy_(fit(some))
    return shapes


@dataclass(frozen=True)
class Components:
    modes: Float[Tensor, "M T 3"]  # one standard deviation each; NaN at a vertex that too few scans cover
    scores: Float[Tensor, "S M"]  # root mean square mm
    shares: Float[Tensor, " M"]  # of the variance


def principal_components(shapes: Float[Tensor, "S T 3"], known: Bool[Tensor, "S T"], area: Tensor) -> Components:
    """By area. What a scan lacks is filled in from the first components, which its own real surface settles."""
    used = known.float().mean(0) >= COVERED_SHARE
    root = (area[used] / area[used].sum()).sqrt()[:, None]
    deviations = ((shapes - masked_mean(shapes, known))[:, used] * root).flatten(1)
    missing = ~known[:, used].repeat_interleave(3, 1)
    deviations, count = deviations.masked_fill(missing, 0), min(len(shapes) - 1, MOST_COMPONENTS)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        for refill in range(_REFILLS + 1):
            left, values, right = torch.svd_lowrank(deviations, min(len(shapes), 2 * MOST_COMPONENTS), 4)
            if refill < _REFILLS:
                few = slice(min(_REFILL_COMPONENTS, len(shapes) // 4))
                deviations = deviations.where(~missing, left[:, few] * values[few] @ right[:, few].T)
    # A component's sign is arbitrary: its largest score is made positive.
    signs = left.gather(0, left.abs().argmax(0, keepdim=True)).sign()
    modes = torch.full((count, *shapes.shape[1:]), torch.nan)
    modes[:, used] = (right * signs * values / (len(shapes) - 1) ** 0.5).T[:count].unflatten(1, (-1, 3)) / root
    return Components(modes, (left * signs * values)[:, :count], values[:count].square() / deviations.square().sum())


def z_scores(values: Float[Tensor, "S N"], is_control: Bool[Tensor, " S"], fewest: int) -> Float[Tensor, "S N"]:
    """NaN is unknown. A control is set against the other controls, so that it is not flattered by its own say."""
    own = values.isfinite() & is_control[:, None]
    values = values - values.where(own, torch.nan).nanmean(0)
    counted = values.where(own, 0)
    count, total, squares = (each.sum(0) - each for each in (own.float(), counted, counted.square()))
    spread = ((squares - total.square() / count) / (count - 1)).sqrt()
    return ((values - total / count) / spread).where((count >= fewest) & (spread > 1e-6), torch.nan)
