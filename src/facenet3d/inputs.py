"""What the pipeline is given: scans, with whatever the user knows of them, as a batch of tensors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d import anatomy
from facenet3d.devices import to_device
from facenet3d.formats.scans import Scan
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.result import Plane


@dataclass(frozen=True)
class Annotated:
    """A scan with the user's own points or plane, in the scan's frame and unit."""

    scan: Any
    landmarks: Mapping[str, Any] = field(default_factory=dict)  # for `midplane=mlandmark`
    plane: Plane | tuple[Any, float] | None = None  # normal and d, for `midplane=direct`
    #: The outer corner of the right eye, that of the left, and the nose tip. The face is then not searched for.
    anchors: Any = None


@dataclass(frozen=True)
class Centred:
    """A scan moved to the origin and scaled, so that float32 holds it wherever and however large it was."""

    scan: Scan
    centre: np.ndarray
    radius: float
    vertices: np.ndarray
    #: `anatomy.POINTS`, the three anchors, a point of the plane and its normal. NaN is not given.
    given: np.ndarray

    @classmethod
    def of(cls, scan: Scan, known: Annotated | None = None) -> "Centred":
        some = scan.vertices[:: 1 + len(scan.vertices) // 2000]
        centre = np.median(some, 0)
        radius = float(np.median(np.abs(some - centre).max(1))) or 1.0
        given = np.full((len(anatomy.POINTS) + 5, 3), np.nan)
        if known:
            for k, name in enumerate(anatomy.POINTS):
                given[k] = np.nan if known.landmarks.get(name) is None else known.landmarks[name]
            given[-5:-2] = np.nan if known.anchors is None else known.anchors
            if known.plane:
                normal, d = np.asarray(known.plane[0], float), known.plane[1]
                given[-2] = centre + normal * (d - normal @ centre) / (normal @ normal)
                given[-1] = centre + radius * normal
        vertices, given = (
            ((each - centre) / radius).clip(-1e6, 1e6).astype(np.float32) for each in (scan.vertices, given)
        )
        return cls(scan, centre, radius, vertices, given)

    @property
    def is_anchored(self) -> bool:
        return bool(np.isfinite(self.given[-5:-2]).all())


@dataclass(frozen=True)
class Inputs:
    """In the frames of the `Centred` scans."""

    meshes: MeshBatch
    file_units: Float[Tensor, " B"]  # in one unit of the mesh
    landmarks: Float[Tensor, "B K 3"]
    plane_point: Float[Tensor, "B 3"]
    plane_normal: Float[Tensor, "B 3"]
    anchors: Float[Tensor, "B 3 3"] | None
    scans: list[Centred]

    @classmethod
    def of(cls, scans: list[Centred], device: torch.device) -> "Inputs":
        """Either every scan has anchors, or they are ignored."""
        meshes = MeshBatch.pack(
            [to_device(each.vertices, device) for each in scans], [to_device(each.scan.faces, device) for each in scans]
        )
        given = to_device(np.stack([each.given for each in scans]), device)
        anchors = given[:, -5:-2] if all(each.is_anchored for each in scans) else None
        radii = to_device(np.array([each.radius for each in scans], np.float32), device)
        return cls(meshes, radii, given[:, :-5], given[:, -2], given[:, -1], anchors, scans)

    def colours(self) -> Float[Tensor, "V 3"]:
        """NaN on a scan without colour."""
        each = (np.full_like(s.vertices, np.nan) if s.scan.colours is None else s.scan.colours for s in self.scans)
        return to_device(np.concatenate(list(each), dtype=np.float32), self.meshes.device)
