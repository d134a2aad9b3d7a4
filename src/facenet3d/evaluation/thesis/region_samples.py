"""Labelled points and components of simulated scans, for the region detectors."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from numpy.random import Generator
from torch import Tensor

from facenet3d import anatomy
from facenet3d.extraction.cropping import inside_box
from facenet3d.extraction.raw_scans import turned_outward
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.transforms import mirror
from facenet3d.landmarks.pose import unit_face_from
from facenet3d.midplane.learning import FEWEST_POINTS, NOMINAL_WIDTH_MM, face_components
from facenet3d.regions.components import pairs_of
from facenet3d.regions.detectors import MODELS, VARIANTS, Detector
from facenet3d.regions.signatures import Sheet
from facenet3d.simulation.scans import SimulatedScan

Batch = dict[str, Tensor]

#: A point this near a landmark is a positive of its model, and one beyond the second a negative.
REGION_MM, ELSEWHERE_MM = 7.0, 12.0
_NEAR_POINTS, _FACE_POINTS, _OTHER_POINTS = 12, 120, 300
# In face widths: a single component this near the plane is useful, and so is a pair that mirrors this well.
_ON_PLANE, _MIRRORED, _APART = 0.04, 0.08, 0.2


@torch.inference_mode()
def point_example(rng: Generator, scan: SimulatedScan) -> Batch:
    """Both signatures of some of a scan's points. A label is 1, 0, or -1 for neither."""
    placed = MeshBatch.pack([scan.mesh.vertices @ scan.scan_from_face.rotation.T], [scan.mesh.faces])
    sheet = Sheet.of(turned_outward(placed).meshes)
    points = sheet.cloud.points[0] @ scan.scan_from_face.rotation
    to_landmarks = torch.cdist(points, scan.points)
    distances = torch.stack([to_landmarks[:, anatomy.indices(name)].amin(1) for name in MODELS], 1)

    def draw(chances: Tensor, count: int) -> np.ndarray:
        chances = chances.double() + 1e-9
        return rng.choice(len(chances), count, p=(chances / chances.sum()).numpy())

    # Flat surface is most of a scan and easy, so curved surface is drawn more often.
    normals = sheet.cloud.normals[0]
    curved = (1 - (normals * normals[sheet.neighbours[0, :, -1]]).sum(1)).clamp(0.005, 0.1)
    near = [draw(each < REGION_MM, _NEAR_POINTS) for each in distances.T]
    chosen = np.concatenate(
        [*near, draw(distances.amin(1) < 2 * ELSEWHERE_MM, _FACE_POINTS), draw(curved, _OTHER_POINTS)]
    )
    labels = torch.where(distances < REGION_MM, 1, torch.where(distances > ELSEWHERE_MM, 0, -1))[chosen]
    return {name: variant.signature(sheet)[0, chosen] for name, variant in VARIANTS.items()} | {"labels": labels.char()}


@torch.inference_mode()
def component_example(detector: Detector, rng: Generator, scan: SimulatedScan) -> Batch:
    """The components that the landmark models find on a scan's standard box, and which of them are useful."""
    unit = unit_face_from(scan.points[None])
    mesh = MeshBatch.pack([scan.mesh.vertices], [scan.mesh.faces])
    chin = unit(scan.points[None])[:, anatomy.index("gn"), 1]
    mesh = mesh.select(mesh.all_corners(inside_box(unit.move(mesh), chin)))[0]
    found = face_components(detector, turned_outward(mesh.with_vertices(mesh.vertices * unit.scale)).meshes)
    centres, large = found.centre / NOMINAL_WIDTH_MM, found.count >= FEWEST_POINTS
    first, second = pairs_of(centres)
    mirrored = ((mirror(first) - second).norm(dim=-1) < _MIRRORED) & ((first - second).norm(dim=-1) > _APART)
    return {
        "singles": found.single_features()[0],
        "singles_labels": (centres[..., 0].abs() < _ON_PLANE).char().where(large, -1)[0],
        "pairs": found.pair_features()[0],
        "pairs_labels": mirrored.char().where(torch.logical_and(*pairs_of(large)), -1)[0],
    }


@dataclass(frozen=True)
class Samples:
    features: Float[Tensor, "N D"]
    labels: Float[Tensor, "N M"]  # 1, 0, or -1 where a sample is not one of that model's

    @classmethod
    def of_points(cls, examples: Batch, variant: str) -> "Samples":
        return cls(examples[variant].flatten(0, 1), examples["labels"].flatten(0, 1).float())

    @classmethod
    def of_components(cls, examples: Batch, kind: str) -> "Samples":
        own = torch.eye(len(MODELS), dtype=torch.bool)[:, None]
        labels = examples[f"{kind}_labels"][..., None].where(own, -1).flatten(0, 2).float()
        counted = labels.amax(1) >= 0
        return cls(examples[kind].flatten(0, 2)[counted], labels[counted])

    def weights(self) -> Float[Tensor, "N M"]:
        """Each model's positives weigh one half, and so do its negatives, unless there are next to none."""
        positive, negative = ((self.labels == kind) / ((self.labels == kind).sum(0) + 3) for kind in (1, 0))
        return (positive + negative) / 2
