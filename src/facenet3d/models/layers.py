"""What the convolutional networks share."""

from typing import Annotated, Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

from facenet3d.core.errors import UsageError
from facenet3d.core.ranges import Count, Range
from facenet3d.geometry.rendering import BACKGROUND

FourCounts = Annotated[tuple[Count, ...], Range("a list of four numbers", lambda values: len(values) == 4)]


def surface_channels(depth: Float[Tensor, "B H W"], pixel: float) -> list[Float[Tensor, "B H W"]]:
    """The mask and the normal's x and y, from depth alone so that winding does not matter."""
    mask = (depth > BACKGROUND).float()
    padded, seen = pad(depth, (1, 1, 1, 1)), pad(mask, (1, 1, 1, 1))

    def slope(after: tuple[slice, ...], before: tuple[slice, ...]) -> Tensor:
        rise = (padded[after] - depth) * seen[after] + (depth - padded[before]) * seen[before]
        return rise * mask / ((seen[after] + seen[before]).clamp_min(1) * pixel)

    every, low, middle, high = slice(None), slice(None, -2), slice(1, -1), slice(2, None)
    dx, dy = (
        slope((every, middle, high), (every, middle, low)),
        slope((every, low, middle), (every, high, middle)),
    )
    length = (1 + dx * dx + dy * dy).rsqrt()
    return [mask, -2 * dx * length, -2 * dy * length]


def stack_channels(channels: list[Tensor]) -> Float[Tensor, "B C H W"]:
    """Stacks in channels-last memory order, in which convolutions are fastest."""
    return torch.stack(channels, -1).permute(0, 3, 1, 2)


class Convolution(nn.Module):
    """Convolution, batch norm, ReLU. The kernel is kept as a matrix, the form that Muon optimises."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.size, self.stride, self.dilation = size, stride, dilation
        self.kernel = nn.Parameter(torch.randn(outputs, size * size * inputs) / (size * size * inputs) ** 0.5)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, images: Float[Tensor, "B C H W"]) -> Float[Tensor, "B D h w"]:
        kernel = self.kernel.unflatten(1, (self.size, self.size, -1)).permute(0, 3, 1, 2)
        padding = self.dilation * ((self.size - 1) // 2)
        if self.training or torch.is_grad_enabled():
            return self.norm(conv2d(images, kernel, None, self.stride, padding, self.dilation)).relu_()
        # With fixed statistics the norm is an affine map, which the kernel can hold.
        norm: Any = self.norm
        gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
        kernel, bias = kernel * gain[:, None, None, None], norm.bias - gain * norm.running_mean
        return conv2d(images, kernel, bias, self.stride, padding, self.dilation).relu_()


class Residual(nn.Sequential):
    def forward(self, images: Tensor) -> Tensor:
        return images + super().forward(images)


def torchvision_resnet(layers: list[int]) -> Any:
    """Of basic blocks, with random weights. torchvision is loaded only for the networks that use it."""
    try:
        from torchvision.models.resnet import BasicBlock, ResNet
    except (ImportError, RuntimeError) as error:
        raise UsageError(f"this network needs a torchvision that matches torch: {error}") from error
    return ResNet(BasicBlock, layers)
