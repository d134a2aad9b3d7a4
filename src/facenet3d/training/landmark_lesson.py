"""Training the landmark network."""

from dataclasses import dataclass

import torch
from numpy.random import Generator
from PIL.Image import Image
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, binary_cross_entropy_with_logits

from facenet3d import anatomy
from facenet3d.geometry.rendering import BACKGROUND, pixel_centres
from facenet3d.geometry.transforms import mirror
from facenet3d.landmarks.views import VIEW_SIZE, VIEWS
from facenet3d.models.landmarker import HEAD_MASK_STRIDE, HEAT_STRIDE, Sighting
from facenet3d.simulation.noise import normal, vector
from facenet3d.training.examples import MARGIN_PX, QUANTUM
from facenet3d.training.loop import Batch
from facenet3d.training.previews import depth_strip

_CPU = torch.device("cpu")
_VIEW_SHARES = (0.18, 0.13, 0.13, 0.34, 0.22)
_PLACES = torch.stack([view.places(_CPU) for view in VIEWS])
# A point that is not on the scan is still worth a guess.
_OFF_SCAN_WEIGHT = 0.15
_HEAT_SIGMA = 1.0 * HEAT_STRIDE * 2 / VIEW_SIZE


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
    }


def _mirrored(view: Batch) -> Batch:
    flipped = {key: view[key].flip(-1) for key in ("depth", "head", "cleft_extent")}
    swapped = {key: view[key][anatomy.MIRRORED] for key in ("points", "on_scan", "placed")}
    swapped["points"] = mirror(swapped["points"])
    return view | flipped | swapped


def _stack(views: list[Batch]) -> Batch:
    return {key: torch.stack([view[key] for view in views]) for key in views[0]}


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp_min(1e-6)


@dataclass(frozen=True)
class LandmarkLesson:
    training: list[Batch]
    validation: list[Batch]

    def batch(self, rng: Generator, size: int) -> Batch:
        views = []
        for number in rng.choice(len(VIEWS), size, p=_VIEW_SHARES):
            shard = self.training[rng.integers(len(self.training))]
            view = _view(
                shard,
                int(rng.integers(len(shard["depth"]))),
                number,
                *rng.integers(-MARGIN_PX, MARGIN_PX + 1, 2).tolist(),
            )
            views.append(_mirrored(view) if rng.random() < 0.5 else view)
        batch = _stack(views)

        # A flatter or deeper face: an exact change of both picture and answer.
        gain, shift = 1 + 0.06 * normal(rng, size, 1), 0.02 * normal(rng, size, 1)
        depth = batch["depth"]
        batch["depth"] = depth.where(depth <= BACKGROUND, (depth * gain[..., None] + shift[..., None]).clamp_min(-4))
        batch["points"][..., 2] = batch["points"][..., 2] * gain + shift
        return batch

    def losses(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        seen: Sighting = network(batch["depth"])
        truth, on_scan = batch["points"], batch["on_scan"].float()
        placed = batch["placed"] & (truth[..., :2].abs().amax(-1) < 1)
        weight = placed * (_OFF_SCAN_WEIGHT + (1 - _OFF_SCAN_WEIGHT) * on_scan)

        # Laplace likelihoods in 2 and 1 dimensions, whose sigma is the expected distance. The root of sigma
        # gives back to hard points some of the weight that a likelihood takes from them (Seitzer 2022).
        offset = seen.points - truth
        distance = torch.stack([(offset[..., :2].square().sum(-1) + 1e-7).sqrt(), offset[..., 2].abs()], -1)
        balance = (seen.sigma.detach() / 0.015).sqrt().clamp_max(2) * distance.new_tensor([2, 0.5])
        position = (balance * (distance / seen.sigma + seen.sigma.log())).sum(-1)

        cells = pixel_centres(VIEW_SIZE // HEAT_STRIDE, truth.device).flatten(0, 1)
        squares = (truth[..., None, 0] - cells[:, 0]).square() + (truth[..., None, 1] - cells[:, 1]).square()
        target = (squares / (-2 * _HEAT_SIGMA**2)).clamp_min(-40).softmax(-1)
        heat = -(target * seen.heat.log_softmax(-1)).sum(-1)

        def entropy(logits: Tensor, answer: Tensor, weights: Tensor) -> Tensor:
            return _mean(binary_cross_entropy_with_logits(logits, answer, reduction="none"), weights)

        surface = avg_pool2d((batch["depth"] > BACKGROUND).float(), HEAD_MASK_STRIDE)
        head = avg_pool2d(batch["head"].float(), HEAD_MASK_STRIDE) / surface.clamp_min(0.1)
        lips, extent = weight[:, anatomy.indices("lip")], batch["cleft_extent"]
        return {
            "position": _mean(position, weight),
            "heat": 0.5 * _mean(heat, weight),
            "on_scan": entropy(seen.on_scan, on_scan, placed.float()),
            "head": 8 * entropy(seen.head, head, surface),
            "cleft": entropy(seen.cleft, (extent > 0).float(), lips),
            "cleft_extent": 3 * _mean((seen.cleft_extent - extent).abs(), lips),
        }

    def validate(self, network: nn.Module, device: torch.device) -> tuple[dict[str, float], Image]:
        errors, tiles = {}, []
        for number in range(len(VIEWS)):
            shard = self.validation[number % len(self.validation)]
            batch = _stack([_view(shard, scan, number) for scan in range(len(shard["depth"]))])
            points = network(batch["depth"].to(device)).points.cpu()
            error_mm = (points - batch["points"]).norm(dim=-1) * batch["mm_per_unit"][:, None]
            errors[f"view_{number}_mm"] = float(error_mm[batch["placed"] & batch["on_scan"]].mean())
            hidden = 9 * ~batch["placed"][0, :, None]
            tiles.append((batch["depth"][0], batch["points"][0] + hidden, points[0] + hidden))
        return errors, depth_strip(*map(torch.stack, zip(*tiles, strict=True)))
