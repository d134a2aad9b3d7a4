"""What the two networks learn from: depth views and point clouds of simulated scans."""

from typing import Protocol

import torch
from numpy.random import Generator
from torch import Tensor

from facenet3d.core.anatomy import Part
from facenet3d.geometry.closest import dot
from facenet3d.geometry.mesh import MeshBatch, take
from facenet3d.geometry.rendering import rasterize
from facenet3d.geometry.sampling import sample_surface
from facenet3d.geometry.transforms import Similarity
from facenet3d.simulation.noise import normal, random_turn
from facenet3d.simulation.props import Piece
from facenet3d.stages.landmarks.pose import unit_face_from
from facenet3d.stages.landmarks.views import VIEW_SIZE, VIEWS

#: Views are stored this many pixels larger on every side, so that training can shift them.
MARGIN_PX = 6
#: Depths and points are stored as 16-bit multiples of this.
QUANTUM = 1 / 4096
CLOUD_POINTS = 12_000


class LabelledScan(Protocol):
    """A scan in mm with `anatomy.POINTS`, whether the simulator made it or a site labelled it."""

    @property
    def mesh(self) -> Piece: ...
    @property
    def points(self) -> Tensor: ...
    @property
    def on_scan(self) -> Tensor: ...
    @property
    def cleft_extent(self) -> tuple[float, float]: ...


def _quantised(values: Tensor) -> Tensor:
    return (values / QUANTUM).round().clamp(-(2**15), 2**15 - 1).short()


def _jitter(rng: Generator, amount: float) -> Similarity:
    """The error of the pose that a view is given."""
    scale = (0.06 * amount * normal(rng)).exp()
    return Similarity(random_turn(rng, 5 * amount), scale, 0.03 * amount * normal(rng, 3))


def network_example(rng: Generator, scan: LabelledScan) -> dict[str, Tensor]:
    """Every view of one scan with its answers, and a point cloud that is densest at the face."""
    unit = unit_face_from(scan.points[None])
    mesh, points = unit.move(MeshBatch.pack([scan.mesh.vertices], [scan.mesh.faces])), unit(scan.points[None])
    is_head = take(scan.mesh.parts < Part.CLOTHING, scan.mesh.faces[:, 0])
    size = VIEW_SIZE + 2 * MARGIN_PX
    shrink = torch.tensor(VIEW_SIZE / size)
    depths, heads, places = [], [], []
    for number, view in enumerate(VIEWS):
        pose = (view.from_unit_face(mesh.device) @ _jitter(rng, 1.7 if number == 0 else 1))[None]
        raster = rasterize(pose.scaled(shrink).move(mesh), size, view.near / view.radius * float(shrink))
        hit = raster.faces[0] >= 0
        depths.append(_quantised(raster.depth[0] / shrink))
        heads.append(take(is_head, raster.faces[0] * hit) & hit)
        places.append(pose(points)[0])

    corner = take(mesh.vertices, mesh.faces[:, 0])
    cloud = sample_surface(mesh, CLOUD_POINTS, 1 / (1 + dot(corner, corner) / 2)).points[0]
    return {
        "depth": torch.stack(depths),
        "head": torch.stack(heads),
        "points": torch.stack(places),
        "on_scan": scan.on_scan,
        "cleft_extent": torch.tensor(scan.cleft_extent),
        "unit_mm": 1 / unit.scale[0],
        "cloud": _quantised(cloud[torch.from_numpy(rng.permutation(CLOUD_POINTS))]),
        "unit_points": points[0],
    }
