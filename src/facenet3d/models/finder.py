"""The face finder: each cell of a splatted depth image says whether a nose tip is there, and how it lies."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from facenet3d.geometry.filters import close_pits
from facenet3d.geometry.rendering import pixel_centres
from facenet3d.models.layers import Convolution, FourCounts, Residual, stack_channels, surface_channels

STRIDE = 8
#: The finder knows faces whose outer eye corners are this many pixels apart.
SMALLEST_FACE_PX, USUAL_FACE_PX, LARGEST_FACE_PX = 6.0, 15.0, 25.0
#: The side of the pictures that it trains on, and in which candidates get a second look.
PATCH_SIZE = 48


@dataclass(frozen=True)
class Detections:
    """One for each of N cells, in view coordinates."""

    score: Float[Tensor, "B N"]
    nose: Float[Tensor, "B N 2"]
    log_size: Float[Tensor, "B N"]  # of the unit face
    forward: Float[Tensor, "B N 3"]
    up: Float[Tensor, "B N 3"]


torch.export.register_dataclass(Detections, serialized_type_name="facenet3d.Detections")


class FaceFinder(nn.Module):
    """A small convolutional network. `widths` are the channels of its three levels and of its last layer."""

    def __init__(self, widths: FourCounts = (32, 48, 80, 128)) -> None:
        super().__init__()
        first, second, third, last = widths
        self.body = nn.Sequential(
            Convolution(3, first, 4, 2),
            Convolution(first, second, 3, 2),
            Residual(Convolution(second, second)),
            Convolution(second, third, 3, 2),
            Residual(Convolution(third, third)),
            Residual(Convolution(third, third)),
            Convolution(third, last, 1),
        )
        self.head = nn.Linear(last, 10)

    def forward(self, depth: Float[Tensor, "B H W"]) -> Detections:
        pixel = 2 / depth.shape[-1]
        # Closing keeps the far side of the head from showing between the points.
        closed = close_pits(depth)
        depth = torch.where(closed > depth + 2 * pixel, closed, depth)
        features = self.body(stack_channels(surface_channels(depth, pixel))).flatten(2).mT
        with torch.autocast(depth.device.type, enabled=False):
            score, offset, size, forward, up = self.head(features.float()).split([1, 2, 1, 3, 3], -1)
        nose = pixel_centres(depth.shape[-1] // STRIDE, depth.device).flatten(0, 1) + offset * (STRIDE * pixel)
        log_size = size[..., 0] + size.new_tensor(USUAL_FACE_PX * pixel).log()
        return Detections(score[..., 0] - 4, nose, log_size, forward, up)
