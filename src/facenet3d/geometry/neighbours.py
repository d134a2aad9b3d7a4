"""Nearest neighbours: a KD-tree for each cloud on CPU, a tiled exhaustive search elsewhere."""

from collections.abc import Callable

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy.spatial import KDTree
from torch import Tensor

#: Takes queries (B, M, 3) and k, and gives the positions (B, M, k) of the k nearest points, nearest first.
Search = Callable[[Tensor, int], Tensor]

# Distances held at once by the tiled search: 512 MB of float64.
_DISTANCES_PER_TILE = 2**26


def kd_tree_search(points: Float[Tensor, "B N 3"]) -> Search:
    trees = [KDTree(cloud, leafsize=24, balanced_tree=False) for cloud in points.numpy()]

    def search(queries: Float[Tensor, "B M 3"], k: int) -> Int[Tensor, "B M k"]:
        found = [tree.query(each, k)[1] for tree, each in zip(trees, queries.numpy(), strict=True)]
        return torch.from_numpy(np.stack(found)).view(*queries.shape[:2], k)

    return search


def tiled_search(points: Float[Tensor, "B N 3"]) -> Search:
    # |p|² - 2 q·p orders points as |p - q|² does. It cancels badly in float32, so it runs in float64.
    points = points.double()
    squares = points.square().sum(-1)[:, None]
    rows = max(1, _DISTANCES_PER_TILE // squares.numel())

    def search(queries: Float[Tensor, "B M 3"], k: int) -> Int[Tensor, "B M k"]:
        scores = (torch.baddbmm(squares, tile, points.mT, alpha=-2) for tile in queries.double().split(rows, 1))
        return torch.cat([tile.topk(k, largest=False).indices for tile in scores], 1)

    return search


def neighbour_search(points: Float[Tensor, "B N 3"]) -> Search:
    """The search that suits the points' device."""
    return kd_tree_search(points) if points.device.type == "cpu" else tiled_search(points)
