"""Nearest neighbours on CUDA in one Triton kernel, which never writes a distance to memory."""

import torch
import triton
import triton.language as tl
from jaxtyping import Float, Int
from torch import Tensor

#: Queries and points in a tile. The tile's distances stay in registers.
TILE = {"queries_per_tile": 64, "points_per_tile": 64}


@triton.jit
def nearest_kernel(  # type: ignore[no-untyped-def]
    queries, points, found, query_count, point_count, k, queries_per_tile: tl.constexpr, points_per_tile: tl.constexpr
):
    """One pass over the points for each rank, which finds the nearest that comes after the last one found."""
    cloud = tl.program_id(1).to(tl.int64)
    rows = tl.program_id(0) * queries_per_tile + tl.arange(0, queries_per_tile)
    real = rows < query_count
    own = queries + cloud * 3 * query_count + rows
    x = tl.load(own, mask=real, other=0.0)[:, None]
    y = tl.load(own + query_count, mask=real, other=0.0)[:, None]
    z = tl.load(own + 2 * query_count, mask=real, other=0.0)[:, None]
    last_square = tl.full([queries_per_tile], -1.0, tl.float32)
    last_index = tl.zeros([queries_per_tile], tl.int32)
    for rank in range(k):
        squares = tl.full([queries_per_tile, points_per_tile], float("inf"), tl.float32)
        indices = tl.zeros([queries_per_tile, points_per_tile], tl.int32)
        for start in range(0, point_count, points_per_tile):
            columns = start + tl.arange(0, points_per_tile)
            inside = columns < point_count
            other = points + cloud * 3 * point_count + columns
            dx = x - tl.load(other, mask=inside, other=float("inf"))[None, :]
            dy = y - tl.load(other + point_count, mask=inside, other=0.0)[None, :]
            dz = z - tl.load(other + 2 * point_count, mask=inside, other=0.0)[None, :]
            square = dx * dx + dy * dy + dz * dz
            tied = (square == last_square[:, None]) & (columns[None, :] > last_index[:, None])
            better = (square < squares) & ((square > last_square[:, None]) | tied)
            squares = tl.where(better, square, squares)
            indices = tl.where(better, columns[None, :], indices)
        last_square = tl.min(squares, 1)
        last_index = tl.min(tl.where(squares == last_square[:, None], indices, point_count - 1), 1)
        tl.store(found + (cloud * query_count + rows) * k + rank, last_index, mask=real)


def fused_nearest(queries: Float[Tensor, "B M 3"], points: Float[Tensor, "B 3 N"], k: int) -> Int[Tensor, "B M k"]:
    """Both are float32, and `points` is contiguous."""
    found = torch.empty((*queries.shape[:2], k), dtype=torch.int32, device=queries.device)
    grid = (triton.cdiv(queries.shape[1], TILE["queries_per_tile"]), len(queries))
    nearest_kernel[grid](queries.mT.contiguous(), points, found, queries.shape[1], points.shape[2], k, **TILE)
    return found.long()
