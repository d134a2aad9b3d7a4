"""Training the face finder on patches splatted from point clouds in any pose."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from PIL.Image import Image
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from facenet3d import anatomy
from facenet3d.geometry.rendering import pixel_centres, splat
from facenet3d.geometry.transforms import Similarity, angle_deg, frame_from_axes
from facenet3d.models.finder import (
    LARGEST_FACE_PX,
    PATCH_SIZE,
    SMALLEST_FACE_PX,
    STRIDE,
    USUAL_FACE_PX,
    Detections,
)
from facenet3d.simulation.noise import any_rotation, log_uniform, normal, random_turn, vector
from facenet3d.training.examples import CLOUD_POINTS, QUANTUM
from facenet3d.training.loop import Batch
from facenet3d.training.previews import depth_strip

# A face turned away by less than the first angle must be found, and by more than the second must not.
_FOUND_DEG, _UNSEEN_DEG = 52.0, 75.0
_CELL = 2 * STRIDE / PATCH_SIZE


def _patch(rng: Generator, shard: Batch) -> Batch:
    """An upright face, a face at any roll and tilt, or whatever lies about a random point."""
    scan, kind = rng.integers(len(shard["cloud"])), rng.random()
    cloud = shard["cloud"][scan, : int(CLOUD_POINTS * min(1, log_uniform(rng, 0.15, 3)))] * QUANTUM
    nose = shard["unit_points"][scan, anatomy.index("prn")]
    size_px = log_uniform(rng, SMALLEST_FACE_PX * 0.9, LARGEST_FACE_PX * 1.1)
    if kind < 0.27:
        rotation, size_px = random_turn(rng, rng.choice([7, 22])), USUAL_FACE_PX * np.exp(rng.normal(0, 0.17))
        centre = nose + 0.15 * normal(rng, 3)
    elif kind < 0.68:
        rotation = frame_from_axes(vector([*rng.normal(0, 0.5, 2), 1]), normal(rng, 3))
        centre = nose + normal(rng, 3) * (8 / size_px)
    else:
        rotation, centre = any_rotation(rng), cloud[rng.integers(len(cloud))]
        size_px = log_uniform(rng, SMALLEST_FACE_PX, 2 * LARGEST_FACE_PX)
    view = Similarity.looking_at(centre, rotation, torch.tensor(PATCH_SIZE / 2 / size_px).float())
    flip = vector([rng.choice([-1, 1]), 1, 1])
    return {
        "depth": splat(view(cloud) * flip, PATCH_SIZE),
        "nose": (view(nose[None])[0] * flip)[:2],
        "log_size": view.scale.log(),
        "forward": rotation[:, 2] * flip,
        "up": rotation[:, 1] * flip,
        "sized": torch.tensor(size_px < LARGEST_FACE_PX * 1.15),
        "unit_mm": shard["unit_mm"][scan],
    }


def _patches(rng: Generator, shards: list[Batch], count: int) -> Batch:
    patches = [_patch(rng, shards[rng.integers(len(shards))]) for _ in range(count)]
    return {key: torch.stack([patch[key] for patch in patches]) for key in patches[0]}


def _cell_labels(batch: Batch) -> tuple[Tensor, Tensor]:
    """The cells that must fire, and those that must not."""
    cells = pixel_centres(PATCH_SIZE // STRIDE, batch["nose"].device).flatten(0, 1)
    distance = (cells - batch["nose"][:, None]).norm(dim=-1)
    turn_deg = batch["forward"][:, 2:].clamp(-1, 1).acos().rad2deg()
    positive = (distance < 0.8 * _CELL) & (turn_deg < _FOUND_DEG) & batch["sized"][:, None]
    return positive, (distance > 1.3 * _CELL) | (turn_deg > _UNSEEN_DEG)


@dataclass(frozen=True)
class FinderLesson:
    training: list[Batch]
    validation: list[Batch]

    def batch(self, rng: Generator, size: int) -> Batch:
        return _patches(rng, self.training, size)

    def losses(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        found: Detections = network(batch["depth"])
        positive, negative = _cell_labels(batch)
        share = positive / positive.sum().clamp_min(1)
        entropy = binary_cross_entropy_with_logits(found.score, positive.float(), reduction="none")

        def miss(name: str) -> Tensor:
            return (((getattr(found, name) - batch[name][:, None]).square().sum(-1) + 1e-5).sqrt() * share).sum()

        return {
            "score": (entropy * (positive | negative)).sum() / positive.sum().clamp_min(1),
            "nose": miss("nose") / _CELL,
            "size": 2 * ((found.log_size - batch["log_size"][:, None]).abs() * share).sum(),
            "rotation": 1.5 * (miss("forward") + miss("up")),
        }

    def validate(self, network: nn.Module, device: torch.device) -> tuple[dict[str, float], Image]:
        batch = _patches(np.random.default_rng(0), self.validation, 600)
        found: Detections = network(batch["depth"].to(device))
        positive, negative = _cell_labels(batch)
        score, best = found.score.cpu().max(1)
        at_best, shown = (torch.arange(len(best)), best), positive.any(1)
        nose = found.nose.cpu()[at_best]
        nose_mm = (nose - batch["nose"]).norm(dim=-1) / batch["log_size"].exp() * batch["unit_mm"]
        errors = {
            "found": ((score > 0) & ~negative[at_best])[shown].float().mean(),
            "false_alarms": ((score > 0) & negative[at_best]).float().mean(),
            "median_nose_mm": nose_mm[shown].median(),
            "median_up_deg": angle_deg(normalize(found.up.cpu()[at_best], dim=-1), batch["up"])[shown].median(),
        }
        picture = depth_strip(batch["depth"][shown][:6], batch["nose"][shown][:6, None], nose[shown][:6, None])
        return {name: float(value) for name, value in errors.items()}, picture
