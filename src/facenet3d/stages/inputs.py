"""What the pipeline is given: scans, with whatever the user knows of them, as a batch of tensors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.core.devices import to_device
from facenet3d.core.result import Plane
from facenet3d.formats.scans import Scan
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.transforms import Similarity


@dataclass(frozen=True)
class Annotated:
    """A scan with the user's own points or plane, in the scan's frame and unit."""

    scan: Any
    #: By name, for `midplane=mlandmark`.
    landmarks: Mapping[str, Any] = field(default_factory=dict)
    #: Normal and d, for `midplane=direct`.
    plane: Plane | tuple[Any, float] | None = None
    #: The outer corner of the right eye, that of the left, and the nose tip. The face is then not searched for.
    anchors: Any = None


@dataclass(frozen=True)
class Known:
    """What the user has given of a batch of scans. What is not given is NaN. `known["prn"]` is a landmark, (B, 3)."""

    #: In the order of `anatomy.POINTS`.
    landmarks: Float[Tensor, "B K 3"]
    #: The outer corner of the right eye, that of the left, and the nose tip.
    anchors: Float[Tensor, "B 3 3"]
    #: A point of the plane, and a second one along its normal.
    plane: Float[Tensor, "B 2 3"]

    @classmethod
    def of(cls, given: Annotated, centre: np.ndarray, radius: float) -> "Known":
        """Of one scan, moved and scaled as its `CentredScan` is."""
        unknown = np.full(3, np.nan)
        landmarks = [unknown if (point := given.landmarks.get(name)) is None else point for name in anatomy.POINTS]
        plane = [unknown] * 2
        if given.plane:
            normal, d = np.asarray(given.plane[0], float), given.plane[1]
            foot = centre + normal * (d - normal @ centre) / (normal @ normal)
            plane = [foot, foot + radius * normal / np.linalg.norm(normal)]
        anchors = [unknown] * 3 if given.anchors is None else given.anchors
        return cls(*(torch.from_numpy(_centred(each, centre, radius))[None] for each in (landmarks, anchors, plane)))

    def __getitem__(self, name: str) -> Float[Tensor, "B 3"]:
        return self.landmarks[:, anatomy.index(name)]

    def moved(self, transform: Similarity) -> "Known":
        return Known(transform(self.landmarks), transform(self.anchors), transform(self.plane))


def _centred(points: Any, centre: np.ndarray, radius: float) -> np.ndarray:
    return ((np.asarray(points) - centre) / radius).clip(-1e6, 1e6).astype(np.float32)


@dataclass(frozen=True)
class CentredScan:
    """A scan moved to the origin and scaled, so that float32 holds it wherever and however large it was."""

    scan: Scan
    centre: np.ndarray
    radius: float
    vertices: np.ndarray
    given: Annotated

    @classmethod
    def of(cls, scan: Scan, given: Annotated | None = None) -> "CentredScan":
        some = scan.vertices[:: 1 + len(scan.vertices) // 2000]
        centre = np.median(some, 0)
        radius = float(np.median(np.abs(some - centre).max(1))) or 1.0
        return cls(scan, centre, radius, _centred(scan.vertices, centre, radius), given or Annotated(None))

    @property
    def known(self) -> Known:
        return Known.of(self.given, self.centre, self.radius)

    @property
    def is_anchored(self) -> bool:
        return self.given.anchors is not None and bool(np.isfinite(np.array(self.given.anchors, float)).all())


@dataclass(frozen=True)
class ScanBatch:
    """Raw scans in any pose, each moved to the origin and scaled to a radius of about 1."""

    meshes: MeshBatch
    #: The file's units in one unit of each mesh.
    file_units: Float[Tensor, " B"]
    #: The millimetres in one of the file's units, if the user has stated them.
    mm_per_unit: float | None
    known: Known
    #: Whether the user has pointed out every face by its anchors.
    is_anchored: bool
    scans: list[CentredScan]

    @classmethod
    def of(cls, scans: list[CentredScan], device: torch.device, mm_per_unit: float | None) -> "ScanBatch":
        meshes = MeshBatch.pack(
            [to_device(each.vertices, device) for each in scans], [to_device(each.scan.faces, device) for each in scans]
        )
        columns = zip(*(vars(each.known).values() for each in scans), strict=True)
        known = Known(*(to_device(torch.cat(column).numpy(), device) for column in columns))
        radii = to_device(np.array([each.radius for each in scans], np.float32), device)
        return cls(meshes, radii, mm_per_unit, known, all(each.is_anchored for each in scans), scans)

    def colours(self) -> Float[Tensor, "V 3"]:
        """Of each vertex; NaN on a scan without colour, and unless a stage needs it."""
        each = (np.full_like(s.vertices, np.nan) if s.scan.colours is None else s.scan.colours for s in self.scans)
        return to_device(np.concatenate(list(each), dtype=np.float32), self.meshes.device)
