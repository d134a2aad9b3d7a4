"""What RankNet sees. Every feature is non-negative, free of the face's size, and the same for its mirror image."""

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.measures.catalogue import MEASURES, THESIS, Face

# The measures that agree best with surgeons' rankings of unilateral clefts, after the thesis's six.
_MAGNITUDES = (
    *THESIS,
    "subnasale_deviation_mm",
    "dorsum_deviation_mm",
    "columellar_angle_deg",
    "cleft_width_ratio",
)
_RATIOS = ("nostril_width_ratio", "nostril_height_ratio", "lateral_lip_height_ratio")


def rank_features(face: Face, cleft_extent: Float[Tensor, "B 2"]) -> Float[Tensor, "... B D"]:
    """The 400 grid features, the measures, and the landmark network's view of the worse and the better side.

    The last two are there because a bilateral cleft is severe and yet symmetric.
    """
    # An empty patch takes the mean of its row, or failing that of its grid: a gap is not symmetry.
    grid = face.asymmetry.grid
    for fill in (grid.nanmean(3, keepdim=True), grid.nanmean((2, 3), keepdim=True)):
        grid = torch.where(grid.isnan(), fill, grid)
    measures = [MEASURES[name].of(face) for name in _MAGNITUDES] + [MEASURES[name].of(face).log() for name in _RATIOS]
    summary = torch.stack(torch.broadcast_tensors(*measures, cleft_extent.amax(1), cleft_extent.amin(1)), -1).abs()
    return torch.cat([grid.flatten(1).expand(*summary.shape[:-1], -1), summary], -1)
