"""The landmark network's architectures."""

from inspect import signature
from itertools import pairwise

from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import interpolate

from facenet3d.core.ranges import Count
from facenet3d.models.landmarker import Landmarker
from facenet3d.models.layers import Convolution, FourCounts, Residual, torchvision_resnet


class _EncoderDecoder(Landmarker):
    """Each stage of `down` halves the picture. The way up adds each level to the one before it."""

    stem: nn.Module
    down: nn.ModuleList

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__(widths[0])
        self.narrow = nn.ModuleList(Convolution(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(Residual(Convolution(width, width)) for width in widths[:-1])

    def backbone(self, images: Float[Tensor, "B 4 128 128"]) -> Float[Tensor, "B width 32 32"]:
        levels = [self.stem(images)]
        for stage in self.down:
            levels.append(stage(levels[-1]))
        image = levels.pop()
        for narrow, up in zip(self.narrow[::-1], self.up[::-1], strict=True):
            image = up(levels.pop() + interpolate(narrow(image), scale_factor=2.0))
        return image


class UNetLandmarker(_EncoderDecoder):
    """`architecture=unet`, the shipped one: four levels, each with its channels and its residual blocks."""

    def __init__(self, widths: FourCounts = (64, 96, 128, 160), blocks: FourCounts = (1, 2, 2, 1)) -> None:
        super().__init__(widths)
        self.stem = Convolution(4, 32, 4, 2)
        self.down = nn.ModuleList(
            nn.Sequential(
                Convolution(inputs, width, 3, 2), *(Residual(Convolution(width, width)) for _ in range(count))
            )
            for inputs, width, count in zip((32, *widths), widths, blocks, strict=False)
        )


class ResNetLandmarker(_EncoderDecoder):
    """`architecture=resnet`: torchvision's ResNet on the way down. `layers` of (2, 2, 2, 2) are ResNet-18's."""

    def __init__(self, layers: FourCounts = (2, 2, 2, 2)) -> None:
        super().__init__((64, 128, 256, 512))
        resnet = torchvision_resnet(list(layers))
        self.stem = nn.Sequential(nn.Conv2d(4, 64, 7, 2, 3, bias=False), resnet.bn1, resnet.relu, resnet.maxpool)
        self.down = nn.ModuleList([resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4])


def sized_landmarker(**sizes: tuple[Count, ...]) -> Landmarker:
    """The one of these two that such sizes describe, so that their bundles need no `architecture=`."""
    return (ResNetLandmarker if sizes.keys() & signature(ResNetLandmarker).parameters else UNetLandmarker)(**sizes)
