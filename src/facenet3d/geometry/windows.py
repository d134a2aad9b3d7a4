"""Sums over every point's neighbourhood, exactly, as products of small dense matrices.

The points are split into compact tiles. Only tiles whose boxes come within the radius are compared, and no
list of neighbours is ever made.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from facenet3d.geometry.mesh import gather_rows, take

#: Turns squared distances, as shares of the squared radius, into weights. It may overwrite them.
Window = Callable[[Tensor], Tensor]
_LARGEST_TILE = 64
# Pairs of points held at once: on CPU what fits the cache.
_PAIRS_PER_CHUNK = {"cpu": 2**19, "cuda": 2**27}


def ball(squares: Tensor) -> Tensor:
    return squares.le_(1)


def hamming(squares: Tensor) -> Tensor:
    return squares.clamp(0, 1).sqrt_().mul_(torch.pi).cos_().mul_(0.46).add_(0.54).mul_(squares.le_(1))


def tapered(squares: Tensor) -> Tensor:
    """It falls smoothly to 0, so that the sums have gradients to the points."""
    return (1 - squares).clamp_min(0).square()


def _argsort_rows(values: Tensor) -> Tensor:
    """Nearly exact, which is enough for tiles: torch sorts one long row of integers fastest."""
    low, high = values.aminmax(dim=-1, keepdim=True)
    rows = torch.arange(low.numel(), device=values.device).view_as(low)
    keys = ((values - low) / (high - low).clamp_min(1e-30) * (2**20 - 1)).long() + (rows << 20)
    return keys.flatten().argsort().view_as(values) - rows * values.shape[-1]


def _tiles(points: Float[Tensor, "B N 3"]) -> Int[Tensor, "B tiles size"]:
    """Halves the points along their longest side, again and again. Numbers from N on are padding."""
    count = points.shape[1]
    levels = ((count - 1) // _LARGEST_TILE).bit_length()
    order = torch.arange(-(-count >> levels) << levels, device=points.device).expand(len(points), 1, -1)
    for _ in range(levels):
        tiles = gather_rows(points, order % count).mT.contiguous()
        longest = (tiles.amax(3) - tiles.amin(3)).argmax(2)
        along = tiles.take_along_dim(longest[..., None, None], 2)[:, :, 0]
        order = order.gather(2, _argsort_rows(along)).unflatten(2, (2, -1)).flatten(1, 2)
    return order


def _squared_gaps(tiles: Float[Tensor, "B tiles size 3"]) -> Float[Tensor, "B tiles tiles"]:
    gaps = tiles.new_zeros(*tiles.shape[:2], tiles.shape[1])
    for low, high in zip(tiles.amin(2).unbind(2), tiles.amax(2).unbind(2), strict=True):
        gaps += torch.maximum(low[:, :, None] - high[:, None], low[:, None] - high[:, :, None]).clamp_min_(0).square_()
    return gaps


def _chunk_sums(tiles: Tensor, held: Tensor, chunk: Tensor, near: Tensor, radius: float, window: Window) -> Tensor:
    p, q = take(tiles, chunk), take(tiles, near.clamp_max(len(tiles) - 1)).transpose(1, 2).flatten(2)
    # Measuring from a point of the tile keeps |p|² - 2 p·q + |q|² from cancelling.
    p, q = (p - p[..., :1]) / radius, (q - p[..., :1]) / radius
    p = torch.cat([-2 * p, p.square().sum(1, keepdim=True), torch.ones_like(p[:, :1])], 1)
    q = torch.cat([q, torch.ones_like(q[:, :1]), q.square().sum(1, keepdim=True)], 1)
    return (window(p.mT @ q) @ take(held, near).flatten(1, 2)).flatten(1)


def window_sums(
    points: Float[Tensor, "B N 3"], values: Float[Tensor, "B N C"], radii: Sequence[float], window: Window = ball
) -> Float[Tensor, "B N radii C"]:
    """Σ window(|p - q|² / r²) · values(q) over the points q of the same cloud, for each point p and radius r."""
    count, order = points.shape[1], _tiles(points.detach())
    per_cloud, size = order.shape[1:]
    tiles = gather_rows(points, order % count)
    gaps, tiles = _squared_gaps(tiles.detach()).flatten(0, 1), tiles.flatten(0, 1).mT.contiguous()
    # A last tile of zeros fills up the shorter lists of neighbouring tiles.
    held = (gather_rows(values, order % count) * (order < count)[..., None]).flatten(0, 1)
    held = torch.cat([held, torch.zeros_like(held[:1])])
    sums = values.new_empty(len(radii), len(tiles), size * values.shape[2])
    # The pairs of all chunks would not fit in memory, so the backward pass makes each chunk's again.
    summed = partial(checkpoint, _chunk_sums, use_reentrant=False) if held.requires_grad else _chunk_sums
    for number, radius in enumerate(radii):
        own, other = (gaps <= radius**2).nonzero().unbind(1)
        lengths = torch.bincount(own)
        lists = own.new_full((len(tiles), int(lengths.max())), len(tiles))
        slot = torch.arange(len(own), device=own.device) - take(lengths.cumsum(0) - lengths, own)
        lists[own, slot] = other + own // per_cloud * per_cloud
        lengths, by_length = lengths.sort(descending=True)
        start, longest = 0, lengths.tolist()
        while start < len(tiles):
            chunk = by_length[
                start : start + max(1, _PAIRS_PER_CHUNK[points.device.type] // (longest[start] * size**2))
            ]
            near = take(lists[:, : longest[start]], chunk)
            sums[number].index_copy_(0, chunk, summed(tiles, held, chunk, near, radius, window))
            start += len(chunk)
    back = order.flatten(1).argsort(1)[:, :count]
    return torch.stack([gather_rows(each.view(len(points), -1, values.shape[2]), back) for each in sums], 2)
