"""Nearest neighbours: a KD-tree for each cloud on CPU, and on CUDA an exhaustive search, fused or in tiles."""

import os
import shutil
import sysconfig
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy.spatial import KDTree
from torch import Tensor

from facenet3d.geometry.backends import current_backend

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


def fused_search(points: Float[Tensor, "B N 3"]) -> Search:
    from facenet3d.geometry.fused_search import fused_nearest

    rows = points.float().mT.contiguous()
    return lambda queries, k: fused_nearest(queries.float(), rows, k)


@cache
def _has_triton() -> bool:
    """Triton builds a launcher at first use, with a C compiler and Python's headers. Windows has no Triton."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    return bool(find_spec("triton") and compiler and Path(sysconfig.get_path("include"), "Python.h").exists())


def neighbour_search(points: Float[Tensor, "B N 3"]) -> Search:
    """The search that suits the back end and the points' device."""
    on_device = kd_tree_search if points.device.type == "cpu" else fused_search if _has_triton() else tiled_search
    search = (current_backend().neighbour_search or on_device)(points.detach())
    return lambda queries, k: search(queries.detach(), k)
