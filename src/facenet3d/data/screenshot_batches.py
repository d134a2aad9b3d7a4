"""The screenshot network's batches: the landmark network's views turned, shifted and scaled in the picture."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from facenet3d.core import anatomy
from facenet3d.data.examples import QUANTUM
from facenet3d.data.shards import Batch
from facenet3d.geometry.transforms import generalised_procrustes
from facenet3d.models.screenshot import SCREENSHOT_POINTS, SCREENSHOT_SIZE, shaded
from facenet3d.simulation.noise import normal, vector
from facenet3d.stages.landmarks.pose import unit_face_from
from facenet3d.stages.landmarks.views import VIEW_SIZE, VIEWS

_FACE_SHARE, _VALIDATION_SCREENSHOTS = 0.8, 200
_ZOOM = SCREENSHOT_SIZE / VIEW_SIZE


def _screenshots(rng: Generator, shards: Sequence[Batch], count: int) -> Batch:
    """Upright faces, and as negatives: faces on their side or head, far off centre, or from the side."""
    is_face = rng.random(count) < _FACE_SHARE
    views = np.where(is_face, 0, rng.choice(3, count))
    picks = [(shard := shards[int(rng.integers(len(shards)))], rng.integers(len(shard["depth"])), v) for v in views]
    depth, points = (torch.stack([shard[key][scan, v] for shard, scan, v in picks]) for key in ("depth", "points"))
    stored = depth.shape[-1] / VIEW_SIZE

    amount = vector(rng.choice([0.4, 1.0], count))
    turned = vector(~is_face & ((views > 0) | (rng.random(count) < 0.6)))
    moved = vector(~is_face & (views == 0)) * (1 - turned)
    angle = 0.15 * amount * normal(rng, count) + turned * vector(rng.uniform(1, 2 * np.pi - 1, count))
    scale = _ZOOM * (0.17 * amount * normal(rng, count) + 0.4 * vector(~is_face) * normal(rng, count)).exp()
    away = torch.nn.functional.normalize(normal(rng, count, 2), dim=1)
    shift = 0.05 * amount[:, None] * normal(rng, count, 2) + 0.55 * moved[:, None] * away
    matrix = scale[:, None, None] * torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    grid = affine_grid(torch.cat([matrix, shift[..., None]], 2) / stored, [count, 3, *[SCREENSHOT_SIZE] * 2], False)
    images = grid_sample(shaded(depth * QUANTUM, 2 / VIEW_SIZE), grid, align_corners=False)
    down = vector([1, -1])  # The grid's y points down.
    return {
        "images": images.contiguous(memory_format=torch.channels_last),
        "is_face": vector(is_face),
        "points": (points[:, SCREENSHOT_POINTS, :2] * down - shift[:, None]) @ matrix.inverse().mT * down,
        "mm": scale * VIEWS[0].radius * torch.stack([shard["unit_mm"][scan] for shard, scan, _ in picks]),
        "scan": torch.stack([shard["scan"][scan] for shard, scan, _ in picks]),
    }


class ScreenshotBatches:
    """The screenshot network's: shaded `images`, whether each `is_face` and upright, and its `points`."""

    def draw(self, rng: Generator, shards: Sequence[Batch], size: int) -> Batch:
        return _screenshots(rng, shards, size)

    def validation(self, shards: Sequence[Batch]) -> list[Batch]:
        return [_screenshots(np.random.default_rng(0), shards, _VALIDATION_SCREENSHOTS)]


def mean_shape(shards: Sequence[Batch]) -> Tensor:
    """§9.3.4: generalised Procrustes analysis of the faces, laid on the unit face."""
    points = torch.cat([shard["unit_points"] for shard in shards])[:, : len(anatomy.ON_SKIN)]
    mean = generalised_procrustes(points)
    return unit_face_from(mean)(mean)[SCREENSHOT_POINTS]
