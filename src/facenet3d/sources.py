"""Reading whatever a caller hands the pipeline as a scan."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Union

import numpy as np

from facenet3d.errors import ScanError, UsageError
from facenet3d.formats.scans import Scan, ScanFile, scan_from_arrays, scan_from_trimesh
from facenet3d.formats.truth import Truth
from facenet3d.inputs import Annotated, Centred
from facenet3d.midplane.fitting import PLANE_PAIRS
from facenet3d.settings import Method

if TYPE_CHECKING:
    from pytorch3d.structures import Meshes
    from trimesh import Trimesh

Source = Union[str, os.PathLike, "Trimesh", "Meshes", Scan, Annotated]
#: What follows this in a reason quotes the user's files, so it may name people.
UNREADABLE_LABELS = "its labels cannot be read"


@dataclass(frozen=True)
class Read:
    """A scan, or the error that reading it gave."""

    scan: Centred | ScanError
    sha256: str | None = None


def _scan_in_memory(source: object, colour: bool) -> Scan:
    if isinstance(source, Scan):
        return source
    if hasattr(source, "verts_packed") and hasattr(source, "faces_packed"):
        if len(source) != 1:  # type: ignore[arg-type]
            raise TypeError("one scan is a Meshes of one mesh; give several to a Pipeline")
        return scan_from_arrays(source.verts_packed().detach().cpu().numpy(), source.faces_packed().cpu().numpy())
    if not (hasattr(source, "vertices") and hasattr(source, "faces")):
        raise TypeError(f"a scan is a path, a trimesh.Trimesh or a PyTorch3D Meshes, not a {type(source).__name__}")
    return scan_from_trimesh(source) if colour else scan_from_arrays(source.vertices, source.faces)


def _check_given(method: Method, scan: Centred) -> None:
    if method.midplane == "direct" and not (np.isfinite(scan.given[-2:]).all() and scan.given[-1].any()):
        raise ScanError("midplane=direct needs this scan's plane, in a truth.csv beside it")
    if method.midplane == "mlandmark" and not np.isfinite(scan.given[PLANE_PAIRS]).reshape(-1, 6).all(1).any():
        raise ScanError("midplane=mlandmark needs both en or both ex of this scan, in a landmark file beside it")


def read_source(source: Source, method: Method) -> Read:
    """Labels beside a file are read only for the methods that take them, and colour only for the hue step."""
    known, sha256 = source if isinstance(source, Annotated) else Annotated(source), None
    try:
        if isinstance(known.scan, str | os.PathLike):
            file = ScanFile.open(Path(known.scan))
            sha256 = file.sha256
            scan = file.parse(method.uses_colour)
            if method.uses_labels and not (known.landmarks or known.plane):
                truth = _labels_beside(file.path, scan.space)
                known = replace(known, landmarks=truth.landmarks, plane=truth.plane)
        else:
            scan = _scan_in_memory(known.scan, method.uses_colour)
        _check_given(method, centred := Centred.of(scan, known))
    except ScanError as error:
        return Read(error, sha256)
    except MemoryError:
        return Read(ScanError("there is not enough memory to read it", passing=True), sha256)
    return Read(centred, sha256)


def _labels_beside(path: Path, space: str) -> Truth:
    try:
        return Truth.read_beside(path, space)
    except UsageError as error:
        raise ScanError(f"{UNREADABLE_LABELS}: {error}") from error
