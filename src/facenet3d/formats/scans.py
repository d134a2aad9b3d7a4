"""Reading a scan: the one way in for files and for meshes in memory."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from facenet3d.core.errors import ScanError
from facenet3d.formats import limits
from facenet3d.formats.containers import binary_stl_triangles, read_container
from facenet3d.formats.legacy import read_legacy
from facenet3d.formats.obj import read_obj
from facenet3d.formats.ply import HEADER_BYTES, checked_elements
from facenet3d.formats.textures import obj_colours, trimesh_colours

MESH_SUFFIXES, LEGACY_SUFFIXES = (".obj", ".ply", ".stl", ".glb"), (".wrl", ".vrml", ".vtk")
#: 3dMD's and Vectra's closed formats, and others that scans come in.
#: They are listed in a cohort so that no scan goes missing unnoticed.
UNREAD_SUFFIXES = (".tsb", ".tom", ".gltf", ".fbx", ".off", ".3ds", ".3mf", ".dae", ".usdz", ".x3d", ".xyz")
# gzip, zip, 7z, Zstandard, xz, bzip2, RAR and Draco.
_COMPRESSED = (b"\x1f\x8b\x08", b"PK\3\4", b"7z\xbc\xaf", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9", b"Rar!", b"DRACO")
_LABEL_BYTES = 2048
_COUNTING_BYTES = 2**25
# Scanners mark a vertex that they did not see as NaN or as the largest float.
_NO_DATA = 1e30


@dataclass(frozen=True)
class Scan:
    """A welded triangle mesh in its file's own frame and units."""

    vertices: np.ndarray  # (V, 3) float64
    faces: np.ndarray  # (F, 3) int64
    #: The frame that 3D Slicer takes the file to be in.
    space: str = "LPS"
    repairs: dict[str, int] = field(default_factory=dict)
    colours: np.ndarray | None = None  # (V, 3) from 0 to 1, NaN where there is none; only if asked for


def _refuse_early(suffix: str, file: BinaryIO, size: int) -> None:
    """From the header, or by counting an OBJ file's lines, so that too large a mesh costs no time or memory."""
    if suffix == ".obj" and size > 8 * limits.MOST_VERTICES:
        vertices = faces = 0
        while block := file.read(_COUNTING_BYTES):
            text = np.frombuffer(block, np.uint8)
            starts = np.flatnonzero(text[:-2] == ord("\n"))
            keywords = text[1:][starts[text[2:][starts] <= ord(" ")]]
            limits.check_counts(
                vertices := vertices + (keywords == ord("v")).sum(), faces := faces + (keywords == ord("f")).sum()
            )
    elif size > _COUNTING_BYTES and not (start := file.read(HEADER_BYTES)).startswith(_COMPRESSED):
        if suffix == ".ply":
            checked_elements(start)
        elif suffix == ".stl":
            binary_stl_triangles(start)


def file_digest(path: Path) -> str | None:
    """As `ScanFile.sha256`, without holding the file; None if it cannot be read."""
    try:
        if not path.is_file() or path.stat().st_size > limits.LARGEST_FILE_BYTES:
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def space_of(start: bytes) -> str:
    return "RAS" if b"SPACE=RAS" in start[:_LABEL_BYTES] else "LPS"


@dataclass(frozen=True)
class ScanFile:
    path: Path
    content: bytes

    @classmethod
    def open(cls, path: Path) -> "ScanFile":
        suffix = path.suffix.lower()
        largest = limits.LARGEST_LEGACY_FILE_BYTES if suffix in LEGACY_SUFFIXES else limits.LARGEST_FILE_BYTES
        try:
            if not path.is_file():
                raise ScanError("there is no such file", retryable=True)
            if (size := path.stat().st_size) > largest:
                raise ScanError(f"the file is larger than the limit of {largest // 2**20} MB")
            with path.open("rb") as file:
                _refuse_early(suffix, file, size)
            return cls(path, path.read_bytes())
        except OSError as error:
            raise ScanError(f"the file cannot be read: {error.strerror}", retryable=True) from error

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def parse(self, colour: bool = False) -> Scan:
        """Without `colour`, no other file is opened."""
        suffix, colours = self.path.suffix.lower(), None
        if suffix in UNREAD_SUFFIXES:
            raise ScanError(f"{suffix} files cannot be read: export the scan as OBJ")
        if self.content.startswith(_COMPRESSED):
            raise ScanError("the file is compressed: unpack it first")
        if suffix not in MESH_SUFFIXES + LEGACY_SUFFIXES:
            raise ScanError(f"the file's name does not end in one of {', '.join(MESH_SUFFIXES + LEGACY_SUFFIXES)}")
        if not self.content:
            raise ScanError("the file is empty")
        if suffix == ".obj":
            vertices, faces = read_obj(self.content)
            if colour and _refer_to(faces, vertices):
                colours = obj_colours(self.path, self.content, faces)
        elif suffix in LEGACY_SUFFIXES:
            vertices, faces = read_legacy(self.path, self.content)
        else:
            vertices, faces, colours = read_container(suffix, self.content, colour)
        return replace(scan_from_arrays(vertices, faces, colours), space=space_of(self.content))


def _refer_to(faces: np.ndarray, vertices: np.ndarray) -> bool:
    return len(faces) > 0 and faces.min() >= 0 and faces.max() < len(vertices)


def _weld(vertices: np.ndarray) -> np.ndarray:
    """For each vertex, the first one at its position."""
    # Sorting one number is several times faster than sorting by three. Only those that tie in it are compared.
    key = vertices[:, 0] + 0.7548776662466927 * vertices[:, 1] + 0.5698402909980532 * vertices[:, 2]
    order = np.argsort(key)
    tie = np.diff(key[order]) == 0
    tied = np.sort(order[np.append(tie, False) | np.append(False, tie)])
    tied = tied[np.lexsort(vertices[tied].T)]
    new = np.append(True, np.diff(vertices[tied], axis=0).any(1))[: len(tied)]
    earliest = np.arange(len(vertices))
    earliest[tied] = tied[new][np.cumsum(new) - 1]
    return earliest


def scan_from_arrays(vertices: np.ndarray, faces: np.ndarray, colours: np.ndarray | None = None) -> Scan:
    """Checks a mesh, drops what is not a triangle in space, and joins vertices that seams split."""
    vertices, faces = np.asarray(vertices, np.float64), np.asarray(faces, np.int64)
    if not len(faces):
        raise ScanError(
            "it holds points but no triangles: export the scan as a surface" if len(vertices) else "it holds no mesh"
        )
    if not _refer_to(faces, vertices):
        raise ScanError("triangles refer to vertices that do not exist; the file is damaged or cut short")
    limits.check_counts(triangles=len(faces))
    finite = np.abs(vertices) < _NO_DATA
    whole = faces if finite.all() else faces[finite.all(1)[faces].all(1)]
    used = np.zeros(len(vertices), bool)
    used[whole] = True
    if not used.any():
        raise ScanError("its vertices are not finite numbers")
    earliest = _weld(vertices.compress(used, 0))
    kept = earliest == np.arange(len(earliest))
    limits.check_counts(distinct := int(kept.sum()))
    welded = (np.cumsum(kept) - 1)[earliest][np.cumsum(used) - 1].take(whole)
    a, b, c = welded.T
    welded = welded.compress((a != b) & (b != c) & (c != a), 0)
    if len(welded) < limits.FEWEST_TRIANGLES:
        raise ScanError(f"it has only {len(welded)} usable triangles, too few for a face")
    repairs = {"vertices_welded": len(kept) - distinct, "triangles_dropped": len(faces) - len(welded)}
    old = np.flatnonzero(used)[kept]
    return Scan(
        vertices.take(old, 0),
        welded,
        repairs={name: count for name, count in repairs.items() if count},
        colours=None if colours is None or np.isnan(colours).all() else colours[old],
    )


def scan_from_trimesh(mesh: Any) -> Scan:
    """With its colours."""
    return scan_from_arrays(mesh.vertices, mesh.faces, trimesh_colours(mesh))
