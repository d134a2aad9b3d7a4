"""Eq. 5.3: the plane through single points and the centres of pairs, and across the pairs."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from facenet3d.stages.midplane.plane import Midplane

#: The weight of the angles, in face widths a radian: about a pair's length, so both terms count an error alike.
GAMMA = 0.5
# Misses below this, in face widths, count by their square. That makes the minimum unique and smooth.
_SMALL_MISS, _REWEIGHTINGS = 0.02, 6


@dataclass(frozen=True)
class Evidence:
    """A single point has no direction. What is not there has no weight."""

    centres: Float[Tensor, "B N 3"]
    directions: Float[Tensor, "B N 3"]
    weights: Float[Tensor, "B N"]

    @classmethod
    def of(
        cls, singles: Tensor, single_weights: Tensor, ends: tuple[Tensor, Tensor], pair_weights: Tensor
    ) -> "Evidence":
        return cls(
            torch.cat([singles, (ends[0] + ends[1]) / 2], 1).nan_to_num(),
            torch.cat([torch.zeros_like(singles), normalize(ends[1] - ends[0], dim=-1)], 1).nan_to_num(),
            torch.cat([single_weights, pair_weights], 1).to(singles.dtype),
        )

    def misses(self, normals: Float[Tensor, "B H 3"], offsets: Float[Tensor, "B H"]) -> tuple[Tensor, Tensor]:
        """The distances (B, H, N) from each of H planes, and `GAMMA` times the sines of the angles to their normals."""
        sines = self.directions.square().sum(-1)[:, None] - (normals @ self.directions.mT).square()
        return (normals @ self.centres.mT - offsets[..., None]).abs(), GAMMA * sines.clamp_min(0).sqrt()

    def weighted(self, weights: Float[Tensor, "B N"]) -> "Evidence":
        return replace(self, weights=self.weights * weights)


def fit_plane(evidence: Evidence) -> Midplane:
    """By iteratively reweighted least squares. It takes a pair, or three points."""
    centres, directions = evidence.centres.double(), evidence.directions.double()
    near = across = evidence.weights.double()[..., None]
    for _ in range(_REWEIGHTINGS):
        middle = (near * centres).sum(1) / near.sum(1).clamp_min(1e-12)
        spread = centres - middle[:, None]
        # A pair's cost is GAMMA² (1 - (n · u)²), whose constant part moves no eigenvector.
        normal = torch.linalg.eigh((near * spread).mT @ spread - GAMMA**2 * (across * directions).mT @ directions)[1][
            ..., 0
        ]
        plane = Midplane.through(middle.to(evidence.centres.dtype), normal.to(evidence.centres.dtype))
        near, across = (
            (evidence.weights / miss[:, 0].clamp_min(_SMALL_MISS)).double()[..., None]
            for miss in evidence.misses(plane.normal[:, None], plane.offset[:, None])
        )
    enough = ((evidence.weights > 0) * (1 + 2 * evidence.directions.any(-1))).sum(1) >= 3
    return Midplane(plane.normal.where(enough[:, None], torch.nan), plane.offset.where(enough, torch.nan))
