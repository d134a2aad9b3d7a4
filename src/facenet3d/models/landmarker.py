"""The landmark network, over one depth view.

Each point has a heat map. Its soft-argmax gives a rough place, and the features under it give the rest of
the way, the uncertainty, whether the scan has skin there, and the signs of a cleft.
"""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pixel_shuffle, silu

from facenet3d.core import anatomy
from facenet3d.core.errors import UsageError
from facenet3d.geometry.rendering import pixel_centres
from facenet3d.models.layers import Convolution, stack_channels, surface_channels

HEAT_STRIDE, HEAD_MASK_STRIDE = 4, 2
_DEEPEST = 1.5
_POOLED = 96
_OFFSET_UNIT, _SIGMA_UNIT = 0.05, 0.03


@dataclass(frozen=True)
class ViewPrediction:
    """What one view shows, in its coordinates."""

    #: In the order of `anatomy.POINTS`.
    points: Float[Tensor, "B K 3"]
    #: The expected error across the picture, and in depth.
    sigma: Float[Tensor, "B K 2"]
    #: Logits, like the next and the last two.
    on_scan: Float[Tensor, "B K"]
    #: Right and left.
    cleft: Float[Tensor, "B 2"]
    #: The visible severity of each side.
    cleft_extent: Float[Tensor, "B 2"]
    heat: Float[Tensor, "B K N"]
    #: Head against clothes and hands.
    head: Float[Tensor, "B h w"]


torch.export.register_dataclass(ViewPrediction, serialized_type_name="facenet3d.ViewPrediction")


class Landmarker(nn.Module):
    """The landmark network without its backbone. A subclass defines `backbone`, which gives `width` channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        count, self._backbone_width = len(anatomy.POINTS), width
        self.features = Convolution(width, _POOLED, 1)
        self.maps = nn.Conv2d(_POOLED, count + (HEAT_STRIDE // HEAD_MASK_STRIDE) ** 2, 1)
        self.identity = nn.Parameter(torch.zeros(count, 128))
        self.mix = nn.Linear(_POOLED, 128)
        self.readout = nn.Parameter(torch.zeros(count, _POOLED + 128, 8))

    def backbone(self, images: Float[Tensor, "B 4 128 128"]) -> Float[Tensor, "B width 32 32"]:
        """Features at a quarter of the picture's size, from its mask, the normal's x and y, and the depth."""
        raise NotImplementedError

    def forward(self, depth: Float[Tensor, "B 128 128"]) -> ViewPrediction:
        """What each depth view shows."""
        mask, *normal = surface_channels(depth, 2 / depth.shape[-1])
        depth = depth.clamp(-_DEEPEST, _DEEPEST) * mask
        features = self.backbone(stack_channels([mask, *normal, 2 * depth]))
        if features.shape[1:] != (wanted := (self._backbone_width, *(side // HEAT_STRIDE for side in depth.shape[1:]))):
            raise UsageError(f"the backbone must give {wanted} for each view, not {tuple(features.shape[1:])}")
        features = self.features(features)
        maps = self.maps(features).float()

        with torch.autocast(depth.device.type, enabled=False):
            count = len(anatomy.POINTS)
            heat = maps[:, :count].flatten(2)
            cell_depth = avg_pool2d(depth, HEAT_STRIDE) / avg_pool2d(mask, HEAT_STRIDE).clamp_min(1e-3)
            centres = pixel_centres(maps.shape[-1], depth.device).expand(depth.shape[0], -1, -1, -1)
            cells = torch.cat([centres, cell_depth[..., None]], -1).flatten(1, 2)
            weights = heat.softmax(-1)
            pooled = weights @ features.float().flatten(2).mT
            hidden = torch.cat([pooled, silu(self.mix(pooled) + self.identity)], -1)
            output = torch.einsum("bkc,kco->bko", hidden, self.readout)
            points = weights @ cells + _OFFSET_UNIT * output[..., :3]
        cleft, extent = output[:, anatomy.indices("lip"), 6:].unbind(-1)
        head = pixel_shuffle(maps[:, count:], HEAT_STRIDE // HEAD_MASK_STRIDE)[:, 0]
        sigma = _SIGMA_UNIT * output[..., 3:5].clamp(-4, 4).exp()
        return ViewPrediction(points, sigma, output[..., 5], cleft, extent, heat, head)
