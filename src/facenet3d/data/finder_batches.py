"""The face finder's batches."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator

from facenet3d.core import anatomy
from facenet3d.data.examples import CLOUD_POINTS, QUANTUM
from facenet3d.data.shards import Batch, stacked
from facenet3d.geometry.rendering import splat
from facenet3d.geometry.transforms import Similarity, frame_from_axes
from facenet3d.models.finder import (
    LARGEST_FACE_PX,
    PATCH_SIZE,
    SMALLEST_FACE_PX,
    USUAL_FACE_PX,
)
from facenet3d.simulation.noise import any_rotation, log_uniform, normal, random_turn, vector

_VALIDATION_PATCHES = 600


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
        "scan": shard["scan"][scan],
    }


class FinderBatches:
    """The face finder's: `depth` patches of clouds in any pose, with `nose`, `log_size`, `forward` and `up`."""

    def draw(self, rng: Generator, shards: Sequence[Batch], size: int) -> Batch:
        return stacked([_patch(rng, shards[int(rng.integers(len(shards)))]) for _ in range(size)])

    def validation(self, shards: Sequence[Batch]) -> list[Batch]:
        return [self.draw(np.random.default_rng(0), shards, _VALIDATION_PATCHES)]
