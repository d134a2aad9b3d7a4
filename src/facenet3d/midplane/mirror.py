"""The mirror method of thesis §6.1, after Benz 2002: the whole scan has a say, nose and lips too."""

from collections.abc import Callable

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.geometry.closest import Surface
from facenet3d.geometry.sampling import sample_surface
from facenet3d.geometry.transforms import mirror
from facenet3d.midplane.plane import Midplane
from facenet3d.registration.icp import rigid_icp

_POINTS, _STEPS = 2000, 20
Registrar = Callable[[Float[Tensor, "B N 3"], Surface, int], Float[Tensor, "B N 3"]]


def mirror_plane(surface: Surface, register: Registrar = rigid_icp) -> Midplane:
    """Mirrors the scan about x through its middle, registers that to it, and halves the way to each image."""
    points = sample_surface(surface.meshes, _POINTS).points
    centre = points.mean(1, keepdim=True)
    images = register(mirror(points - centre) + centre, surface, _STEPS)
    middles = ((points + images) / 2).double()
    spread = middles - middles.mean(1, keepdim=True)
    normal = torch.linalg.eigh(spread.mT @ spread).eigenvectors[..., 0]
    return Midplane.through(middles.mean(1).float(), normal.float())
