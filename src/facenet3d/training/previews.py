"""Example pictures for the tracker."""

import torch
from jaxtyping import Float
from PIL import Image, ImageDraw
from torch import Tensor

from facenet3d.geometry.rendering import pixel_coordinates
from facenet3d.models.layers import surface_channels

_TILE_PX, _PLOT_PX = 256, 320


def depth_strip(
    depth: Float[Tensor, "B H W"], truth: Float[Tensor, "B K 2"], found: Float[Tensor, "B K 2"]
) -> Image.Image:
    """Shaded views side by side, with true points in blue and found points in orange."""
    mask, x, y = surface_channels(depth.cpu(), 2 / depth.shape[-1])
    return marked_strip(mask * (170 - 25 * x + 35 * y), truth, found)


def marked_strip(grey: Float[Tensor, "B H W"], truth: Tensor, found: Tensor) -> Image.Image:
    shade = torch.cat(grey.byte().unbind(), 1)
    strip = Image.fromarray(shade.numpy()).resize((len(grey) * _TILE_PX, _TILE_PX)).convert("RGB")
    draw = ImageDraw.Draw(strip)
    for points, colour in ((truth, "blue"), (found, "orange")):
        column, row = pixel_coordinates(points.cpu().clamp(-1, 1), _TILE_PX)
        column = column + _TILE_PX * torch.arange(len(grey))[:, None]
        for centre in zip(column.flatten().tolist(), row.flatten().tolist(), strict=True):
            draw.circle(centre, 1.5, colour)
    return strip


def scatter_plot(x: Float[Tensor, " N"], y: Float[Tensor, " N"], title: str) -> Image.Image:
    plot = Image.new("RGB", (_PLOT_PX, _PLOT_PX), "white")
    draw = ImageDraw.Draw(plot)
    draw.text((4, 4), title, "black")
    across, up = (10 + (_PLOT_PX - 30) * (each - each.min()) / (each.max() - each.min() + 1e-9) for each in (x, y))
    for centre in zip(across.tolist(), (_PLOT_PX - up).tolist(), strict=True):
        draw.circle(centre, 2, "blue")
    return plot
