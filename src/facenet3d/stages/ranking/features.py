"""What RankNet sees. Every feature is non-negative, free of the face's size, and the same for its mirror image."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.core.result import GRIDS, Result
from facenet3d.stages.measures.catalogue import MEASURES, Face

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
#: RD, AD, CD and ED on the 10 by 10 grid.
GRID_FEATURES = 400
#: The features after the grid's. Lengths are in face widths, and the ratio is the size of its logarithm.
SUMMARY_FEATURES = (
    *(name.removesuffix("_mm") for name in _MAGNITUDES),
    *("nostril_width_ratio", "wider_lip_gap", "narrower_lip_gap", "has_cleft", "second_cleft_extent", "is_bilateral"),
)


def feature(features: Float[Tensor, "... 414"], name: str) -> Float[Tensor, "..."]:
    """One of `SUMMARY_FEATURES`."""
    return features[..., GRID_FEATURES + SUMMARY_FEATURES.index(name)]


def grid_features(grid: Float[Tensor, "B 4 rows columns"]) -> Float[Tensor, "B 400"]:
    """An empty patch takes the mean of its row, or failing that of its grid: a gap is not symmetry."""
    for fill in (grid.nanmean(3, keepdim=True), grid.nanmean((2, 3), keepdim=True)):
        grid = torch.where(grid.isnan(), fill, grid)
    return grid.flatten(1)


def rank_features(
    face: Face, lip_gap: Float[Tensor, "B 2"], cleft_extent: Float[Tensor, "B 2"]
) -> Float[Tensor, "... B D"]:
    """The 400 grid features, the measures, the lip's gaps, how many clefts there are, and a second one's extent.

    A small cleft can make a crooked nose straighter, and a bilateral cleft is severe and yet symmetric.
    """
    measures = [*(MEASURES[name].of(face) for name in _MAGNITUDES), MEASURES["nostril_width_ratio"].of(face).log()]
    one, two = face.cleft.any(1).float(), face.cleft.all(1).float()
    clefts = [lip_gap.amax(1), lip_gap.amin(1), one, cleft_extent.nan_to_num().amin(1) * two, two]
    summary = torch.stack(torch.broadcast_tensors(*measures, *clefts), -1).abs()
    return torch.cat([grid_features(face.asymmetry.grid).expand(*summary.shape[:-1], -1), summary], -1)


def features_of(result: Result) -> Float[Tensor, " D"] | None:
    """The ranker's features of a finished result; None if it lacks any."""
    if result.rank_summary is None or not (result.face_width and result.mm_per_unit):
        return None
    grid = np.stack([result.grid[name] / result.face_width**power for name, power in GRIDS.items()])
    features = torch.cat(
        [grid_features(torch.from_numpy(grid)[None])[0], torch.from_numpy(result.rank_summary)]
    ).float()
    return features if features.isfinite().all() else None
