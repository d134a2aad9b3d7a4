"""What describes a point to the region models. Neither signature changes when the scan is turned."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.geometry.clouds import Cloud, even_cloud
from facenet3d.geometry.curvature import curvatures
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.neighbours import neighbour_search
from facenet3d.geometry.windows import hamming, window_sums
from facenet3d.stages.regions.operators import besl_jain, curvedness, shape_index

#: The thesis's counts of points hold at this spacing.
SPACING_MM = 2.0
HISTOGRAM_RADII_MM, BINS = (5.0, 10.0, 20.0), 8
HAMMING_RADII_MM = (5.0, 10.0, 16.0, 26.0)
_NEIGHBOURS = 12
#: The bins of curvedness are even in its logarithm, between these.
CURVEDNESS_PER_MM = (0.012, 0.4)


@dataclass(frozen=True)
class PointSample:
    """A scan in mm that faces outward, at the fixed spacing."""

    cloud: Cloud
    neighbours: Int[Tensor, "B N k"]

    @classmethod
    def of(cls, meshes: MeshBatch) -> "PointSample":
        """The thesis's bins and thresholds pass no gradient. `ops.soft_histograms` does."""
        cloud = even_cloud(meshes.with_vertices(meshes.vertices.detach()), SPACING_MM)
        return cls(cloud, neighbour_search(cloud.points)(cloud.points, _NEIGHBOURS))


def operator_bins(sample: PointSample) -> Float[Tensor, "B N 3*bins"]:
    """Each point's area in its bin of shape index, of curvedness and of Besl and Jain's kinds."""
    cloud = sample.cloud
    mean, gaussian = curvatures(cloud.points, cloud.normals, sample.neighbours)
    low, high = mean.new_tensor(CURVEDNESS_PER_MM).log()
    shares = torch.stack([shape_index(mean, gaussian), (curvedness(mean, gaussian).log() - low) / (high - low)], -1)
    bins = torch.cat([(shares * BINS).clamp(0, BINS - 1).long(), besl_jain(mean, gaussian)[..., None]], -1)
    return ((bins[..., None] == torch.arange(BINS, device=bins.device)) * cloud.area[..., None, None]).flatten(2)


def histograms(sample: PointSample) -> Float[Tensor, "B N D"]:
    """§5.2: the three operators' histograms at each radius. Their roots make a Euclidean kernel Hellinger's."""
    sums = window_sums(sample.cloud.points, operator_bins(sample), HISTOGRAM_RADII_MM)
    return sums.div_(sums[..., :BINS].sum(-1, keepdim=True).clamp_min(1e-6)).sqrt_().flatten(2)


def smoothed_curvatures(sample: PointSample) -> Float[Tensor, "B N D"]:
    """2011 paper, §2.2: H and K of the surface itself and after each Hamming window."""
    cloud = sample.cloud
    weighted = torch.cat([cloud.normals, torch.ones_like(cloud.area[..., None])], -1) * cloud.area[..., None]
    smoothed = window_sums(cloud.points, weighted, HAMMING_RADII_MM, hamming)[..., :3].unbind(2)
    features = []
    for radius, normals in zip((SPACING_MM, *HAMMING_RADII_MM), (cloud.normals, *smoothed), strict=True):
        normals = normalize(normals + 1e-6 * cloud.normals, dim=-1)
        mean, gaussian = curvatures(cloud.points, normals, sample.neighbours)
        # On the window's own scale, and with their long tails drawn in.
        features += [(mean * (radius + 15)).asinh(), (gaussian * 2 * (radius + 15) ** 2).asinh()]
    return torch.stack(features, -1)
