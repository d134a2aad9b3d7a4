"""Separate groups within a point cloud."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor


def largest_clusters(
    points: Float[Tensor, "B N 3"], link: Float[Tensor, " B"], count: int
) -> Bool[Tensor, "B count N"]:
    """Members of the `count` largest groups of points joined by steps up to `link`. Costs N³: keep N small."""
    joined = (torch.cdist(points.double(), points.double()) <= link[:, None, None]).float()
    for _ in range(5):  # Squaring doubles the length of the paths that count.
        joined = (joined @ joined).clamp_max(1)
    clusters, free = [], torch.ones_like(joined[:, 0])
    for _ in range(count):
        reach = joined * free[:, None] * free[:, :, None]
        clusters.append(reach.take_along_dim(reach.sum(2).argmax(1)[:, None, None], 1)[:, 0])
        free = free - clusters[-1]
    return torch.stack(clusters, 1) > 0
