"""What RankNet sees. Every feature is non-negative, free of the face's size, and the same for its mirror image."""

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d import anatomy
from facenet3d.measures import nose
from facenet3d.measures.asymmetry import Asymmetry


def summary_features(
    asymmetry: Asymmetry, points: Float[Tensor, "B K 3"], cleft_extent: Float[Tensor, "B 2"]
) -> Tensor:
    """The six descriptors, subnasale deviation, the nostril floors' ratio, and how far the cleft is bilateral.

    The last is there because a bilateral cleft is severe and yet symmetric.
    """
    sn, right, left = points[:, anatomy.indices("sn sbal")].unbind(1)
    floors = ((left - sn).norm(dim=1) / (right - sn).norm(dim=1)).log()
    descriptors = [
        asymmetry.pd,
        asymmetry.rd,
        asymmetry.ad_deg,
        nose.alpha_deg(points),
        nose.tip_deviation(points),
        nose.beta_deg(points),
    ]
    return torch.stack([*descriptors, sn[:, 0], floors, cleft_extent.amin(1)], 1).abs()


def rank_features(
    asymmetry: Asymmetry, points: Float[Tensor, "B K 3"], cleft_extent: Float[Tensor, "B 2"]
) -> Float[Tensor, "B D"]:
    """An empty patch takes the mean of its row, or failing that of its grid: a gap is not symmetry."""
    grid = asymmetry.grid
    for fill in (grid.nanmean(3, keepdim=True), grid.nanmean((2, 3), keepdim=True)):
        grid = torch.where(grid.isnan(), fill, grid)
    return torch.cat([grid.flatten(1), summary_features(asymmetry, points, cleft_extent)], 1)
