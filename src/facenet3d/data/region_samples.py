"""Labelled points and components of simulated scans, for the region detectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from numpy.random import Generator
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.core.fingerprints import code_digest
from facenet3d.data.shards import Batch
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.transforms import mirror
from facenet3d.simulation.scans import SimulatedScan
from facenet3d.stages.extraction.cropping import inside_box
from facenet3d.stages.extraction.raw_scans import turned_outward
from facenet3d.stages.landmarks.pose import unit_face_from
from facenet3d.stages.midplane.learning import FEWEST_POINTS, NOMINAL_WIDTH_MM, face_components
from facenet3d.stages.regions.components import pairs_of
from facenet3d.stages.regions.protocol import MODELS, RegionDetector
from facenet3d.stages.regions.signatures import PointSample

#: A point this near a landmark is a positive of its model, and one beyond the second a negative.
REGION_MM, ELSEWHERE_MM = 7.0, 12.0
_NEAR_POINTS, _FACE_POINTS, _OTHER_POINTS = 12, 120, 300
# In face widths: a single component this near the plane is useful, and so is a pair that mirrors this well.
_ON_PLANE, _MIRRORED, _APART = 0.04, 0.08, 0.2


@torch.inference_mode()
def point_example(signature: Callable[[PointSample], Tensor], rng: Generator, scan: SimulatedScan) -> Batch:
    """The signature of some of a scan's points. A label is 1, 0, or -1 for neither."""
    placed = MeshBatch.pack([scan.mesh.vertices @ scan.scan_from_face.rotation.T], [scan.mesh.faces])
    sample = PointSample.of(turned_outward(placed).meshes)
    points = sample.cloud.points[0] @ scan.scan_from_face.rotation
    to_landmarks = torch.cdist(points, scan.points)
    distances = torch.stack([to_landmarks[:, anatomy.indices(name)].amin(1) for name in MODELS], 1)

    def draw(chances: Tensor, count: int) -> np.ndarray:
        chances = chances.double() + 1e-9
        return rng.choice(len(chances), count, p=(chances / chances.sum()).numpy())

    # Flat surface is most of a scan and easy, so curved surface is drawn more often.
    normals = sample.cloud.normals[0]
    curved = (1 - (normals * normals[sample.neighbours[0, :, -1]]).sum(1)).clamp(0.005, 0.1)
    near = [draw(each < REGION_MM, _NEAR_POINTS) for each in distances.T]
    chosen = np.concatenate(
        [*near, draw(distances.amin(1) < 2 * ELSEWHERE_MM, _FACE_POINTS), draw(curved, _OTHER_POINTS)]
    )
    labels = torch.where(distances < REGION_MM, 1, torch.where(distances > ELSEWHERE_MM, 0, -1))[chosen]
    return {"features": signature(sample)[0, chosen], "labels": labels.char()}


@torch.inference_mode()
def component_example(detector: RegionDetector, rng: Generator, scan: SimulatedScan) -> Batch:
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
    def of_points(cls, examples: Batch) -> "Samples":
        return cls(examples["features"].flatten(0, 1), examples["labels"].flatten(0, 1).float())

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

    def as_shard(self) -> Batch:
        return {"features": self.features, "labels": self.labels, "weights": self.weights()}


class SampleBatches:
    """For a region detector's heads: `features`, `labels`, and `weights` that sum to about 1 for each model."""

    def draw(self, rng: Generator, shards: Sequence[Batch], size: int) -> Batch:
        (samples,) = shards
        chosen = torch.from_numpy(rng.integers(count := len(samples["labels"]), size=size))
        batch = {key: values[chosen] for key, values in samples.items()}
        return batch | {"weights": batch["weights"] * (count / size)}

    def validation(self, shards: Sequence[Batch]) -> list[Batch]:
        return list(shards)


@dataclass(frozen=True)
class Signature:
    """That of a detector. Its examples hold whatever the detector's weights are."""

    detector: RegionDetector

    @property
    def identity_key(self) -> object:
        plain = {key: value for key, value in vars(self.detector).items() if key[0] != "_" and key != "training"}
        return type(self.detector), code_digest(type(self.detector).__module__), plain

    def __call__(self, sample: PointSample) -> Tensor:
        return self.detector.signature(sample)
