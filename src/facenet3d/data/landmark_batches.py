"""The landmark network's batches."""

from collections.abc import Sequence

import torch
from numpy.random import Generator

from facenet3d.core import anatomy
from facenet3d.data.examples import MARGIN_PX, QUANTUM
from facenet3d.data.shards import Batch, stacked
from facenet3d.geometry.rendering import BACKGROUND
from facenet3d.geometry.transforms import mirror
from facenet3d.simulation.noise import normal, vector
from facenet3d.stages.landmarks.views import VIEW_SIZE, VIEWS

_CPU = torch.device("cpu")
_VIEW_SHARES = (0.18, 0.13, 0.13, 0.34, 0.22)
_VALIDATION_BATCH = 50
_PLACES = torch.stack([view.places(_CPU) for view in VIEWS])


def _view(shard: Batch, scan: int, view: int, right_px: int = 0, down_px: int = 0) -> Batch:
    top, left = MARGIN_PX + down_px, MARGIN_PX + right_px
    window = (scan, view, slice(top, top + VIEW_SIZE), slice(left, left + VIEW_SIZE))
    return {
        "depth": shard["depth"][window] * QUANTUM,
        "head": shard["head"][window],
        "points": shard["points"][scan, view] + vector([-right_px, down_px, 0]) * (2 / VIEW_SIZE),
        "on_scan": shard["on_scan"][scan],
        "placed": _PLACES[view],
        "cleft_extent": shard["cleft_extent"][scan],
        "mm_per_unit": shard["unit_mm"][scan] * VIEWS[view].radius,
        "view": torch.tensor(view),
        "scan": shard["scan"][scan],
    }


def _mirrored(view: Batch) -> Batch:
    flipped = {key: view[key].flip(-1) for key in ("depth", "head", "cleft_extent")}
    swapped = {key: view[key][anatomy.MIRRORED] for key in ("points", "on_scan", "placed")}
    swapped["points"] = mirror(swapped["points"])
    return view | flipped | swapped


class LandmarkBatches:
    """Depth views, shifted, mirrored and stretched in depth. A batch is a dictionary of:

    - `depth` (B, 128, 128), in view coordinates, and `head`, which of its pixels show head;
    - `points` (B, 40, 3), the true `anatomy.POINTS`; `placed`, those that the view should place; `on_scan`;
    - `cleft_extent` (B, 2), right and left; `mm_per_unit`; and the numbers of its `view` and `scan`.
    """

    def draw(self, rng: Generator, shards: Sequence[Batch], size: int) -> Batch:
        views = []
        for number in rng.choice(len(VIEWS), size, p=_VIEW_SHARES):
            shard = shards[int(rng.integers(len(shards)))]
            view = _view(
                shard,
                int(rng.integers(len(shard["depth"]))),
                number,
                *rng.integers(-MARGIN_PX, MARGIN_PX + 1, 2).tolist(),
            )
            views.append(_mirrored(view) if rng.random() < 0.5 else view)
        batch = stacked(views)

        # A flatter or deeper face: an exact change of both picture and answer.
        gain, shift = 1 + 0.06 * normal(rng, size, 1), 0.02 * normal(rng, size, 1)
        depth = batch["depth"]
        batch["depth"] = depth.where(depth <= BACKGROUND, (depth * gain[..., None] + shift[..., None]).clamp_min(-4))
        batch["points"][..., 2] = batch["points"][..., 2] * gain + shift
        return batch

    def validation(self, shards: Sequence[Batch]) -> list[Batch]:
        views = [
            _view(shard, k, view) for shard in shards for k in range(len(shard["scan"])) for view in range(len(VIEWS))
        ]
        return [stacked(views[start : start + _VALIDATION_BATCH]) for start in range(0, len(views), _VALIDATION_BATCH)]
