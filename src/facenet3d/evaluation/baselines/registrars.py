"""trimesh's ICP and non-rigid ICP, and MeshMonk."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import trimesh
from torch import Tensor

from facenet3d.core.errors import UsageError
from facenet3d.core.ranges import Count
from facenet3d.core.result import Mesh
from facenet3d.geometry.closest import Surface
from facenet3d.stages.midplane.mirror import MirrorPlane

# Each level's stiffness, landmark weight, normal weight and steps, for meshes that trimesh has scaled to 1.
_NRICP_LEVELS = [[0.05, 0.5, 0.5, 2], [0.02, 0.1, 0.5, 2], [0.01, 0.0, 0.5, 2]]


@dataclass(frozen=True)
class TrimeshMirrorPlane(MirrorPlane):
    """`midplane=icp`: the mirror method with trimesh's ICP. That is point to point, and so takes more steps."""

    steps: Count = 100

    def register(self, points: Tensor, weights: Tensor, surface: Surface) -> Tensor:
        """It has no weights, and the stage's even sample needs none."""
        moved = [
            trimesh.registration.icp(
                each, target, max_iterations=self.steps, threshold=1e-8, reflection=False, scale=False
            )[1]
            for each, target in zip(points.cpu().numpy(), surface.sample.points.cpu().numpy(), strict=True)
        ]
        return torch.from_numpy(np.stack(moved)).to(points)


def _trimesh(mesh: Mesh) -> trimesh.Trimesh:
    return trimesh.Trimesh(mesh.vertices, mesh.faces, process=False)


def _nricp(template: Mesh, scan: Mesh, marked: np.ndarray, markers: np.ndarray) -> np.ndarray:
    return trimesh.registration.nricp_amberg(
        _trimesh(template), _trimesh(scan), marked, markers, _NRICP_LEVELS, distance_threshold=0.03, use_faces=False
    )


def _meshmonk(template: Mesh, scan: Mesh, marked: np.ndarray, markers: np.ndarray) -> np.ndarray:
    try:
        import meshmonk
    except ImportError as error:
        raise UsageError("the meshmonk baseline needs facenet3d's [meshmonk] extra") from error
    found = meshmonk.pyramid_register(
        floating=_trimesh(template), target=_trimesh(scan), rigid_params={"use_scaling": True}
    )
    return np.asarray(found.aligned_vertices)


#: Each takes a roughly placed template, a scan in mm, and marked vertices with their places; and gives the vertices.
REGISTRARS: dict[str, Callable[[Mesh, Mesh, np.ndarray, np.ndarray], np.ndarray]] = {
    "nricp": _nricp,
    "meshmonk": _meshmonk,
}
