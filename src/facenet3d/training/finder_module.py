"""Training the face finder."""

import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from facenet3d.data.shards import Batch
from facenet3d.geometry.mesh import gather_rows
from facenet3d.geometry.rendering import pixel_centres
from facenet3d.geometry.transforms import angle_deg
from facenet3d.models.finder import PATCH_SIZE, STRIDE, Detections
from facenet3d.training.module import NetworkModule
from facenet3d.training.previews import depth_strip

# A face turned away by less than the first angle must be found, and by more than the second must not.
_FOUND_DEG, _UNSEEN_DEG = 52.0, 75.0
_CELL = 2 * STRIDE / PATCH_SIZE


def _cell_labels(batch: Batch) -> tuple[Tensor, Tensor]:
    """The cells that must fire, and those that must not."""
    cells = pixel_centres(PATCH_SIZE // STRIDE, batch["nose"].device).flatten(0, 1)
    distance = (cells - batch["nose"][:, None]).norm(dim=-1)
    turn_deg = batch["forward"][:, 2:].clamp(-1, 1).acos().rad2deg()
    positive = (distance < 0.8 * _CELL) & (turn_deg < _FOUND_DEG) & batch["sized"][:, None]
    return positive, (distance > 1.3 * _CELL) | (turn_deg > _UNSEEN_DEG)


class FinderModule(NetworkModule):
    """Trains a `FaceFinder` on `FinderBatches`."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        found: Detections = self.network(batch["depth"])
        positive, negative = _cell_labels(batch)
        share = positive / positive.sum().clamp_min(1)
        entropy = binary_cross_entropy_with_logits(found.score, positive.float(), reduction="none")

        def miss(name: str) -> Tensor:
            return (((getattr(found, name) - batch[name][:, None]).square().sum(-1) + 1e-5).sqrt() * share).sum()

        return {
            "face_score": (entropy * (positive | negative)).sum() / positive.sum().clamp_min(1),
            "nose_position": miss("nose") / _CELL,
            "face_size": 2 * ((found.log_size - batch["log_size"][:, None]).abs() * share).sum(),
            "face_rotation": 1.5 * (miss("forward") + miss("up")),
        }

    def errors(self, batch: Batch) -> dict[str, Tensor]:
        found: Detections = self.network(batch["depth"])
        (positive, negative), (score, best) = _cell_labels(batch), found.score.max(1)
        nose, up, is_wrong = (gather_rows(each, best) for each in (found.nose, found.up, negative))
        of_faces = {
            "share_of_faces_found": ((score > 0) & ~is_wrong).float(),
            "nose_error_mm": (nose - batch["nose"]).norm(dim=-1) / batch["log_size"].exp() * batch["unit_mm"],
            "up_error_deg": angle_deg(normalize(up, dim=-1), batch["up"]),
        }
        shown = {name: values.where(positive.any(1), torch.nan) for name, values in of_faces.items()}
        return shown | {"share_of_false_alarms": ((score > 0) & is_wrong).float()}

    def picture(self, batch: Batch) -> Image:
        depth, nose = (batch[key][_cell_labels(batch)[0].any(1)][:6] for key in ("depth", "nose"))
        found: Detections = self.network(depth)
        return depth_strip(depth, nose[:, None], gather_rows(found.nose, found.score.argmax(1))[:, None])
