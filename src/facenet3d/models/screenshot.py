"""The 2D face and landmark detector of thesis §9.3.3: a torchvision ResNet on a shaded screenshot."""

from typing import Annotated

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import interpolate

from facenet3d.core import anatomy
from facenet3d.core.ranges import Count, Range
from facenet3d.geometry.rendering import pixel_centres
from facenet3d.models.layers import stack_channels, surface_channels, torchvision_resnet

SCREENSHOT_SIZE = 96
#: The points that it finds. The first ones are lifted to the surface and fix the pose; the last bounds the crop.
SCREENSHOT_POINTS = anatomy.indices("se prn en ex ac ch sl pg gn")
_ThreeCounts = Annotated[tuple[Count, ...], Range("a list of three numbers", lambda values: len(values) == 3)]


def shaded(depth: Float[Tensor, "B H W"], pixel: float) -> Float[Tensor, "B 3 H W"]:
    """The surface under a red light from the front, a green one from the right and a blue one from above."""
    mask, x, y = surface_channels(depth, pixel)
    return stack_channels(
        [mask * (1 - (x * x + y * y) / 4).clamp_min(0).sqrt(), mask * (2 + x) / 4, mask * (2 + y) / 4]
    )


class ScreenshotNet(nn.Module):
    """`layers` are the residual blocks in each of the ResNet's first three stages."""

    mean_shape: Tensor

    def __init__(self, layers: _ThreeCounts = (1, 1, 1)) -> None:
        super().__init__()
        resnet, count = torchvision_resnet([*layers, 1]), len(SCREENSHOT_POINTS)
        self.fine = nn.Sequential(resnet.conv1, resnet.bn1, resnet.relu, resnet.maxpool, resnet.layer1, resnet.layer2)
        self.coarse = resnet.layer3
        self.maps = nn.Sequential(nn.Conv2d(128 + 256, 128, 1), nn.ReLU(), nn.Conv2d(128, 3 * count, 1))
        self.face = nn.Linear(256, 1)
        #: L_m of §9.3.4, on the unit face.
        self.register_buffer("mean_shape", torch.zeros(count, 3))

    def forward(self, images: Float[Tensor, "B 3 H W"]) -> tuple[Float[Tensor, " B"], Float[Tensor, "B K 2"]]:
        """The logit that an upright face is there, and its points from -1 to 1."""
        fine = self.fine(images - 0.5)
        coarse = self.coarse(fine)
        maps = self.maps(torch.cat([fine, interpolate(coarse, scale_factor=2.0)], 1)).float()
        heat, *offsets = maps.flatten(2).chunk(3, 1)
        places = pixel_centres(maps.shape[-1], images.device).flatten(0, 1) + 0.1 * torch.stack(offsets, -1)
        return self.face(coarse.mean((2, 3)))[:, 0].float(), (heat.softmax(-1)[..., None] * places).sum(2)
