"""The mirror method of thesis §6.1, after Benz 2002: the whole scan has a say, nose and lips too."""

from dataclasses import dataclass
from typing import Annotated

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.core.ranges import Count, Range
from facenet3d.geometry.closest import Surface
from facenet3d.geometry.sampling import sample_surface
from facenet3d.geometry.transforms import mirror
from facenet3d.stages.faces import LocatedFaces
from facenet3d.stages.midplane.plane import Midplane
from facenet3d.stages.needs import Models
from facenet3d.stages.registration.icp import rigid_icp


@dataclass(frozen=True)
class MirrorPlane:
    """`midplane=mirror`: mirrors the crop about x through its middle, registers that to it, and halves the way."""

    points: Annotated[int, Range("a whole number from 6", lambda count: count >= 6)] = 2000
    steps: Count = 20

    def register(self, points: Float[Tensor, "B N 3"], weights: Tensor, surface: Surface) -> Float[Tensor, "B N 3"]:
        return rigid_icp(points, surface, self.steps, weights)

    def of_points(self, points: Float[Tensor, "B N 3"], weights: Float[Tensor, "B N"], surface: Surface) -> Midplane:
        """The `weights` of the surface's points have a mean of 1."""
        centre = (points * weights[..., None]).mean(1, keepdim=True)
        middles = ((points + self.register(mirror(points - centre) + centre, weights, surface)) / 2).double()
        middle = (middles * weights[..., None]).mean(1)
        spread = middles - middle[:, None]
        normal = torch.linalg.eigh((spread * weights[..., None]).mT @ spread).eigenvectors[..., 0]
        return Midplane.through(middle.to(points.dtype), normal.to(points.dtype))

    def of_surface(self, surface: Surface) -> Midplane:
        points = sample_surface(surface.meshes, self.points).points
        return self.of_points(points, torch.ones_like(points[..., 0]), surface)

    def __call__(self, faces: LocatedFaces, models: Models) -> Midplane:
        return self.of_surface(faces.surface)
