"""Times the multi-scale histograms against two versions in SciPy and NumPy, on one core."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import torch
from inputs import write_scans
from scipy import sparse
from scipy.spatial import KDTree

from facenet3d import analyze
from facenet3d.core.devices import keep_freed_memory
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.windows import window_sums
from facenet3d.stages.regions.signatures import HISTOGRAM_RADII_MM, PointSample, operator_bins

TARGET_SPEED_UP = 5


def by_lists(points: np.ndarray, bins: np.ndarray) -> np.ndarray:
    tree = KDTree(points)
    return np.stack(
        [[bins[near].sum(0) for near in tree.query_ball_point(points, radius)] for radius in HISTOGRAM_RADII_MM], 1
    )


def by_sparse_pairs(points: np.ndarray, bins: np.ndarray) -> np.ndarray:
    tree, sums = KDTree(points), []
    for radius in HISTOGRAM_RADII_MM:
        pairs = tree.query_pairs(radius, output_type="ndarray")
        near = sparse.coo_array((np.ones(len(pairs), np.float32), tuple(pairs.T)), (len(points),) * 2)
        sums.append(near @ bins + near.T @ bins + bins)
    return np.stack(sums, 1)


def by_tiles(points: np.ndarray, bins: np.ndarray) -> np.ndarray:
    return window_sums(torch.from_numpy(points)[None], torch.from_numpy(bins)[None], HISTOGRAM_RADII_MM)[0].numpy()


def timed(method: Callable, *arguments: np.ndarray) -> tuple[float, np.ndarray]:
    start, sums = time.perf_counter(), method(*arguments)
    return time.perf_counter() - start, sums


@torch.inference_mode()
def main() -> None:
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        crops = [analyze(path, device="cpu").surfaces.face for path in write_scans(Path(folder), 50_000, 4)]
    seconds = dict.fromkeys((by_tiles, by_sparse_pairs, by_lists), 0.0)
    for crop in crops:
        sheet = PointSample.of(
            MeshBatch.pack([torch.from_numpy(crop.vertices).float()], [torch.from_numpy(crop.faces)])
        )
        arguments = sheet.cloud.points[0].numpy(), operator_bins(sheet)[0].numpy()
        ours = by_tiles(*arguments)
        for method in seconds:
            taken, sums = timed(method, *arguments)
            assert np.isclose(sums, ours, atol=0.01).mean() > 0.9999
            seconds[method] += taken / len(crops)
    for method, taken in seconds.items():
        print(f"{method.__name__:16}{1000 * taken:7.0f} ms, {taken / seconds[by_tiles]:.1f} times facenet3d's")
    print(f"Target: {TARGET_SPEED_UP}")


if __name__ == "__main__":
    main()
