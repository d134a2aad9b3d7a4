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

    def register(self, points: Float[Tensor, "B N 3"], surface: Surface) -> Float[Tensor, "B N 3"]:
        return rigid_icp(points, surface, self.steps)

    def of_surface(self, surface: Surface, density: Tensor | None = None) -> Midplane:
        points = sample_surface(surface.meshes, self.points, density).points
        centre = points.mean(1, keepdim=True)
        middles = ((points + self.register(mirror(points - centre) + centre, surface)) / 2).double()
        spread = middles - middles.mean(1, keepdim=True)
        normal = torch.linalg.eigh(spread.mT @ spread).eigenvectors[..., 0]
        return Midplane.through(middles.mean(1).to(points.dtype), normal.to(points.dtype))

    def __call__(self, faces: LocatedFaces, models: Models) -> Midplane:
        return self.of_surface(faces.surface)
