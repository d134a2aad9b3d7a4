"""What RankNet sees. Every feature is non-negative, free of the face's size, and the same for its mirror image."""

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.measures.catalogue import MEASURES, Face

# The descriptors and the measures that agree best with surgeons' rankings. Alpha and the ratios of heights
# are left out: they add noise, which can make a worse nose score lower.
_MAGNITUDES = [
    "pd_mm",
    "rd_mm",
    "ad_deg",
    "dp_mm",
    "beta_deg",
    "subnasale_deviation_mm",
    "dorsum_deviation_mm",
    "columellar_angle_deg",
]


def rank_features(face: Face, cleft_extent: Float[Tensor, "B 2"]) -> Float[Tensor, "... B D"]:
    """The 400 grid features, the measures, the lip's gaps, whether there is a cleft, and a second one's extent.

    A small cleft can make a crooked nose straighter, and a bilateral cleft is severe and yet symmetric.
    """
    # An empty patch takes the mean of its row, or failing that of its grid: a gap is not symmetry.
    grid = face.asymmetry.grid
    for fill in (grid.nanmean(3, keepdim=True), grid.nanmean((2, 3), keepdim=True)):
        grid = torch.where(grid.isnan(), fill, grid)
    measures = [*(MEASURES[name].of(face) for name in _MAGNITUDES), MEASURES["nostril_width_ratio"].of(face).log()]
    gaps = face.asymmetry.lip_gap
    clefts = [gaps.amax(1), gaps.amin(1), face.cleft.any(1).float(), cleft_extent.amin(1) * face.cleft.all(1)]
    summary = torch.stack(torch.broadcast_tensors(*measures, *clefts), -1).abs()
    return torch.cat([grid.flatten(1).expand(*summary.shape[:-1], -1), summary], -1)
