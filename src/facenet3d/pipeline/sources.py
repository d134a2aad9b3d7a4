"""Reading whatever a caller hands the pipeline as a scan."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

import numpy as np
from torch import Tensor

from facenet3d.core.errors import ScanError, UsageError
from facenet3d.formats.scans import Scan, ScanFile, scan_from_arrays, scan_from_trimesh
from facenet3d.formats.truth import Truth
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.pipeline.order import Reading
from facenet3d.stages.inputs import Annotated, CentredScan

if TYPE_CHECKING:
    from pytorch3d.structures import Meshes
    from trimesh import Trimesh

Source = Union[str, os.PathLike, "Trimesh", "Meshes", MeshBatch, tuple[Any, Any], Scan, Annotated]
#: What follows this in a reason quotes the user's files, so it may name people.
UNREADABLE_LABELS = "its labels cannot be read"


@dataclass(frozen=True)
class Read:
    """A scan, or the error that reading it gave."""

    scan: CentredScan | ScanError
    sha256: str | None = None


def each_source(scans: Any) -> Iterable[Source]:
    if isinstance(scans, MeshBatch) or hasattr(scans, "verts_packed"):
        return MeshBatch.of(scans).unpack()
    if isinstance(scans, str | os.PathLike) or not isinstance(scans, Iterable):
        raise TypeError("a Pipeline takes a list of scans; for a single scan, use facenet3d.analyze")
    return scans


def _arrays(vertices: Any, faces: Any) -> tuple[np.ndarray, np.ndarray]:
    vertices, faces = (
        each.detach().cpu() if isinstance(each, Tensor) else np.asarray(each) for each in (vertices, faces)
    )
    vertices, faces = np.asarray(vertices.double() if isinstance(vertices, Tensor) else vertices), np.asarray(faces)
    if vertices.shape[1:] != (3,) or faces.shape[1:] != (3,) or faces.dtype.kind not in "iu":
        raise TypeError(
            "vertices have the shape (V, 3), and faces are whole numbers of the shape (F, 3), "
            f"not {vertices.shape} and {faces.dtype} of {faces.shape}"
        )
    return vertices, faces


def _scan_in_memory(source: Any, colour: bool) -> Scan:
    if isinstance(source, Scan):
        return source
    if isinstance(source, MeshBatch) or hasattr(source, "verts_packed"):
        source, *others = each_source(source)
        if others:
            raise TypeError("one scan is a batch of one mesh; give several to a Pipeline")
    if isinstance(source, tuple) and len(source) == 2:
        return scan_from_arrays(*_arrays(*source))
    if not (hasattr(source, "vertices") and hasattr(source, "faces")):
        raise TypeError(
            "a scan is a path, a trimesh.Trimesh, vertices with their faces, or a PyTorch3D Meshes, "
            f"not a {type(source).__name__}"
        )
    has_colour = colour and hasattr(source, "visual")
    return scan_from_trimesh(source) if has_colour else scan_from_arrays(source.vertices, source.faces)


def read_source(source: Source, reading: Reading) -> Read:
    """Labels beside a file and colour are read only if a stage needs them."""
    known, sha256 = source if isinstance(source, Annotated) else Annotated(source), None
    try:
        if isinstance(known.scan, str | os.PathLike):
            file = ScanFile.open(Path(known.scan))
            sha256 = file.sha256
            scan = file.parse(reading.colour)
            if reading.label_checks and not (known.landmarks or known.plane):
                truth = _labels_beside(file.path, scan.space)
                known = replace(known, landmarks=truth.landmarks, plane=truth.plane)
        else:
            scan = _scan_in_memory(known.scan, reading.colour)
        centred = CentredScan.of(scan, replace(known, scan=None))
        if reading.label_checks and (missing := reading.missing_labels(centred.known)):
            raise ScanError(missing)
    except ScanError as error:
        return Read(error, sha256)
    except MemoryError:
        return Read(ScanError("there is not enough memory to read it", retryable=True), sha256)
    return Read(centred, sha256)


def _labels_beside(path: Path, space: str) -> Truth:
    try:
        return Truth.read_beside(path, space)
    except UsageError as error:
        raise ScanError(f"{UNREADABLE_LABELS}: {error}") from error
