"""Connected components of the points that a region model picks (thesis §5.3)."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.geometry.mesh import sum_by, take
from facenet3d.geometry.topology import connected_components
from facenet3d.stages.regions.signatures import PointSample

#: How many components of each model are kept: the largest.
KEPT = 8
SINGLE_FEATURES, PAIR_FEATURES = 4, 5


@dataclass(frozen=True)
class Components:
    """C for each of M models, largest first. One that is not there has no points."""

    count: Float[Tensor, "B M C"]
    centre: Float[Tensor, "B M C 3"]
    normal: Float[Tensor, "B M C 3"]
    eigenvalues: Float[Tensor, "B M C 3"]  # of the points' covariance

    def _sizes(self) -> Float[Tensor, "B M C 4"]:
        return torch.cat([self.count[..., None], self.eigenvalues], -1).log1p()

    def single_features(self) -> Float[Tensor, "B M C 4"]:
        """C_single: the number of points and the eigenvalues."""
        return self._sizes()

    def pair_features(self) -> Float[Tensor, "B M P 5"]:
        """C_pair: how far apart two components' areas, eigenvalues and centres are."""
        distance = torch.sub(*pairs_of(self.centre)).norm(dim=-1, keepdim=True)
        return torch.cat([torch.sub(*pairs_of(self._sizes())).abs(), distance.log1p()], -1)


def pairs_of(values: Float[Tensor, "B M C ..."]) -> tuple[Tensor, Tensor]:
    """The values (B, M, P, ...) of the first and of the second component of every pair."""
    first, second = torch.triu_indices(KEPT, KEPT, 1, device=values.device)
    return values[:, :, first], values[:, :, second]


def components_of(sample: PointSample, picked: Bool[Tensor, "B M N"], kept: int = KEPT) -> Components:
    scan, model, point = picked.nonzero().unbind(1)
    number = picked.flatten().cumsum(0).view_as(picked) - 1
    beside = scan[:, None], model[:, None], sample.neighbours[scan, point]
    own = torch.arange(len(scan), device=picked.device)[:, None].expand_as(beside[2])
    root = connected_components(own.flatten(), number[beside].where(picked[beside], own).flatten(), len(scan))

    # Moments about each component's first point, by area.
    points, area = sample.cloud.points[scan, point], sample.cloud.area[scan, point, None]
    offsets = points - take(points, root)
    moments = [offsets, sample.cloud.normals[scan, point], (offsets[:, :, None] * offsets[:, None]).flatten(1)]
    sums = sum_by(torch.cat([torch.ones_like(area), area, area * torch.cat(moments, 1)], 1), root, len(scan))
    table = torch.cat([sums[:, :1], points, sums[:, 2:] / sums[:, 1:2].clamp_min(1e-6)], 1)

    sizes = torch.zeros_like(picked, dtype=points.dtype).index_put_((scan, model, point), sums[:, 0])
    size, largest = sizes.sort(dim=2, descending=True, stable=True)
    rows = number.gather(2, largest[..., :kept]).where(size[..., :kept] > 0, len(scan))
    count, first, mean, normal, square = take(torch.cat([table, table.new_zeros(1, 19)]), rows).split(
        [1, 3, 3, 3, 9], -1
    )
    covariance = square.unflatten(-1, (3, 3)) - mean[..., :, None] * mean[..., None, :]
    return Components(
        count[..., 0], first + mean, normalize(normal, dim=-1), torch.linalg.eigvalsh(covariance).clamp_min(0)
    )
