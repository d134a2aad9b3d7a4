"""Training the landmark network."""

import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import avg_pool2d, binary_cross_entropy_with_logits

from facenet3d.core import anatomy
from facenet3d.data.shards import Batch
from facenet3d.geometry.rendering import BACKGROUND, pixel_centres
from facenet3d.models.landmarker import HEAD_MASK_STRIDE, HEAT_STRIDE, ViewPrediction
from facenet3d.stages.landmarks.views import VIEW_SIZE, VIEWS
from facenet3d.training.module import NetworkModule
from facenet3d.training.previews import depth_strip

# A point that is not on the scan is still worth a guess.
_OFF_SCAN_WEIGHT = 0.15
_HEAT_SIGMA = 1.0 * HEAT_STRIDE * 2 / VIEW_SIZE


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp_min(1e-6)


class LandmarkModule(NetworkModule):
    """Trains a `Landmarker` on `LandmarkBatches`."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        seen: ViewPrediction = self.network(batch["depth"])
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
            "landmark_position": _mean(position, weight),
            "heat_maps": 0.5 * _mean(heat, weight),
            "landmark_on_scan": entropy(seen.on_scan, on_scan, placed.float()),
            "head_mask": 8 * entropy(seen.head, head, surface),
            "has_cleft": entropy(seen.cleft, (extent > 0).float(), lips),
            "cleft_extent": 3 * _mean((seen.cleft_extent - extent).abs(), lips),
        }

    def errors(self, batch: Batch) -> dict[str, Tensor]:
        misses = (self.network(batch["depth"]).points - batch["points"]).norm(dim=-1) * batch["mm_per_unit"][:, None]
        error = misses.where(batch["placed"] & batch["on_scan"], torch.nan).nanmean(1)
        by_view = {f"{view.name}_error_mm": error.where(batch["view"] == k, torch.nan) for k, view in enumerate(VIEWS)}
        return {"landmark_error_mm": error} | by_view

    def picture(self, batch: Batch) -> Image:
        depth, truth, placed = (batch[key][: len(VIEWS)] for key in ("depth", "points", "placed"))
        hidden = 9 * ~placed[..., None]
        return depth_strip(depth, truth + hidden, self.network(depth).points + hidden)
