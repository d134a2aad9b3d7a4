"""Statistics of registered faces. A vertex that is not on a scan's real surface has no say for that scan."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from scipy import special
from torch import Tensor

from facenet3d.geometry.transforms import Similarity, procrustes

#: The components use the vertices that are on this share of the scans.
COVERED_SHARE = 0.8
MOST_COMPONENTS = 30
_ALIGNMENTS, _REFILLS, _REFILL_COMPONENTS = 4, 3, 5
_SCANS_AT_ONCE = 256
_LEAST_TAIL = 1e-300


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


def z_scores(values: Float[Tensor, "S N"], own_control: Int[Tensor, " S"], fewest: int) -> Float[Tensor, "S N"]:
    """Each value's place among the controls', as the standard normal deviate of that place. NaN is unknown.

    The place comes from Student's t, so 4.6% of normal values lie beyond 2 however few the controls are.
    `own_control` is the row that stands for each scan's subject among the controls, or -1. It has no say on that scan.
    """
    is_control = own_control == torch.arange(len(values))
    known = values.isfinite() & is_control[:, None]
    values = values - values.where(known, torch.nan).nanmean(0)
    counted = values.where(known, 0)
    count, total, squares = (
        each.sum(0) - each[own_control] * (own_control >= 0)[:, None]
        for each in (known.float(), counted, counted.square())
    )
    spread = ((squares - total.square() / count) / (count - 1)).sqrt()
    t = ((values - total / count) / (spread * (1 + 1 / count).sqrt())).where(
        (count >= fewest) & (spread > 1e-6), torch.nan
    )
    tails = special.stdtr((count - 1).double().numpy(), -t.abs().double().numpy()).clip(_LEAST_TAIL)
    return -t.sign() * torch.from_numpy(special.ndtri(tails)).to(t.dtype)
