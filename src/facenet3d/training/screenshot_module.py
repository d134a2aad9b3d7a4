"""Training the screenshot network."""

import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from facenet3d.data.shards import Batch
from facenet3d.training.module import NetworkModule
from facenet3d.training.previews import marked_strip


class ScreenshotModule(NetworkModule):
    """Trains a `ScreenshotNet` on `ScreenshotBatches`."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        score, points = self.network(batch["images"])
        misses = ((points - batch["points"]).square().sum(-1) + 1e-6).sqrt().mean(1)
        return {
            "is_face": 0.3 * binary_cross_entropy_with_logits(score, batch["is_face"]),
            "point_position": 10 * (misses * batch["is_face"]).mean(),
        }

    def errors(self, batch: Batch) -> dict[str, Tensor]:
        (score, points), is_face = self.network(batch["images"]), batch["is_face"] > 0
        error = (points - batch["points"]).norm(dim=-1).mean(1) * batch["mm"]
        return {
            "share_classified_right": ((score > 0) == is_face).float(),
            "point_error_mm": error.where(is_face, torch.nan),
        }

    def picture(self, batch: Batch) -> Image:
        images, truth = (batch[key][batch["is_face"] > 0][:6] for key in ("images", "points"))
        return marked_strip(255 * images[:, 0].cpu(), truth, self.network(images)[1])
