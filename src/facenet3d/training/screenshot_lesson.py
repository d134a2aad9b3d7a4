"""Training the screenshot network, on the landmark network's views turned, shifted and scaled in the picture."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from PIL.Image import Image
from torch import Tensor, nn
from torch.nn.functional import affine_grid, binary_cross_entropy_with_logits, grid_sample

from facenet3d import anatomy
from facenet3d.geometry.transforms import generalised_procrustes
from facenet3d.landmarks.pose import unit_face_from
from facenet3d.landmarks.views import VIEW_SIZE, VIEWS
from facenet3d.models.screenshot import SCREENSHOT_POINTS, SCREENSHOT_SIZE, shaded
from facenet3d.simulation.noise import normal, vector
from facenet3d.training.examples import QUANTUM
from facenet3d.training.loop import Batch
from facenet3d.training.previews import marked_strip

_FACE_SHARE = 0.8
_ZOOM = SCREENSHOT_SIZE / VIEW_SIZE


def _screenshots(rng: Generator, shards: list[Batch], count: int) -> Batch:
    """Upright faces, and as negatives: faces on their side or head, far off centre, or from the side."""
    is_face = rng.random(count) < _FACE_SHARE
    views = np.where(is_face, 0, rng.choice(3, count))
    picks = [(shard := shards[rng.integers(len(shards))], rng.integers(len(shard["depth"])), v) for v in views]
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
    }


@dataclass(frozen=True)
class ScreenshotLesson:
    training: list[Batch]
    validation: list[Batch]

    def batch(self, rng: Generator, size: int) -> Batch:
        return _screenshots(rng, self.training, size)

    def losses(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        score, points = network(batch["images"])
        misses = ((points - batch["points"]).square().sum(-1) + 1e-6).sqrt().mean(1)
        return {
            "face": 0.3 * binary_cross_entropy_with_logits(score, batch["is_face"]),
            "points": 10 * (misses * batch["is_face"]).mean(),
        }

    def validate(self, network: nn.Module, device: torch.device) -> tuple[dict[str, float], Image]:
        batch = _screenshots(np.random.default_rng(0), self.validation, 200)
        score, points = (each.cpu() for each in network(batch["images"].to(device)))
        faces = batch["is_face"] > 0
        errors = {
            "face_right": float(((score > 0) == faces).float().mean()),
            "points_mm": float(((points - batch["points"]).norm(dim=-1) * batch["mm"][:, None])[faces].mean()),
        }
        return errors, marked_strip(255 * batch["images"][faces][:6, 0], batch["points"][faces][:6], points[faces][:6])

    def mean_shape(self) -> Tensor:
        """§9.3.4: generalised Procrustes analysis of the training faces, laid on the unit face."""
        mean = generalised_procrustes(
            torch.cat([shard["unit_points"] for shard in self.training])[:, : len(anatomy.ON_SKIN)]
        )
        return unit_face_from(mean)(mean)[SCREENSHOT_POINTS]
