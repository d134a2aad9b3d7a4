"""Reading a scan: the one way in for files and for meshes in memory."""

import hashlib
import io
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from facenet3d.errors import ScanError
from facenet3d.formats.obj import read_obj

MESH_SUFFIXES = (".obj", ".ply", ".stl", ".glb")
#: 3dMD's and Vectra's closed formats, and others that scans come in.
#: They are listed in a cohort so that no scan goes missing unnoticed.
UNREAD_SUFFIXES = (".tsb", ".tom", ".wrl", ".vrml", ".vtk", ".gltf", ".fbx", ".off")
LARGEST_FILE_BYTES = 2**30
MOST_VERTICES = 6_000_000
FEWEST_TRIANGLES = 200
_HEADER_BYTES = 2048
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


@dataclass(frozen=True)
class ScanFile:
    suffix: str
    content: bytes

    @classmethod
    def open(cls, path: Path) -> "ScanFile":
        try:
            if not path.is_file():
                raise ScanError("there is no such file")
            if path.stat().st_size > LARGEST_FILE_BYTES:
                raise ScanError(f"the file is larger than the limit of {LARGEST_FILE_BYTES // 2**20} MB")
            return cls(path.suffix.lower(), path.read_bytes())
        except OSError as error:
            raise ScanError(f"the file cannot be read: {error.strerror}") from error

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def parse(self) -> Scan:
        if self.suffix in UNREAD_SUFFIXES:
            raise ScanError(f"{self.suffix} files cannot be read: export the scan as OBJ")
        if self.suffix not in MESH_SUFFIXES:
            raise ScanError(f"the file's name does not end in one of {', '.join(MESH_SUFFIXES)}")
        if not self.content:
            raise ScanError("the file is empty")
        scan = scan_from_arrays(*(read_obj(self.content) if self.suffix == ".obj" else self._read_with_trimesh()))
        return replace(scan, space="RAS") if b"SPACE=RAS" in self.content[:_HEADER_BYTES] else scan

    def _read_with_trimesh(self) -> tuple[np.ndarray, np.ndarray]:
        import trimesh

        content = {".ply": _plain_ply, ".stl": _plain_stl, ".glb": _plain_glb}[self.suffix](self.content)
        try:
            # Given bytes and no folder, trimesh cannot follow a reference to another file.
            scene = trimesh.load_scene(io.BytesIO(content), self.suffix[1:], process=False, skip_materials=True)
            placed = [
                (scene.geometry[name], matrix) for matrix, name in map(scene.graph.get, scene.graph.nodes_geometry)
            ]
            vertices, faces = trimesh.util.append_faces(
                [trimesh.transform_points(part.vertices, matrix) for part, matrix in placed],
                [getattr(part, "faces", np.zeros((0, 3), int)) for part, _ in placed],
            )
            return np.reshape(vertices, (-1, 3)), np.reshape(faces, (-1, 3))
        except Exception as error:  # Its parsers raise whatever the damage happens to cause.
            raise ScanError(f"the file is damaged, cut short, or an unusual kind of {self.suffix}") from error


def _plain_ply(content: bytes) -> bytes:
    """Without comments, which trimesh wants in UTF-8. It would also read a text file that is cut short."""
    header, end, body = content.partition(b"end_header")
    header = re.sub(rb"(?m)^(comment|obj_info).*\n", b"", header)
    promised = sum(map(int, re.findall(rb"element\s+\w+\s+(\d{1,18})", header)))
    if b"format ascii" in header and len(body.strip().splitlines()) < promised:
        raise ScanError("the PLY file is cut short")
    return header + end + body


def _plain_stl(content: bytes) -> bytes:
    """Without bytes after a binary file's last triangle. A text file's header reads as a huge count."""
    triangles = int.from_bytes(content[80:84], "little")
    return content[: 84 + 50 * triangles] if triangles else content


def _plain_glb(content: bytes) -> bytes:
    if re.search(rb'"extensionsRequired"\s*:[^\]]*_compression"', content):
        raise ScanError("the GLB file is compressed (Draco or meshopt): export it without compression")
    return content


def _weld(vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct positions in their first order, and each vertex's number among them."""
    order = np.lexsort(vertices.T)
    ordered = vertices[order]
    new = np.concatenate([[True], (ordered[1:] != ordered[:-1]).any(1)])
    earliest = np.empty_like(order)
    earliest[order] = order[new][np.cumsum(new) - 1]
    kept = earliest == np.arange(len(order))
    return vertices[kept], (np.cumsum(kept) - 1)[earliest]


def scan_from_arrays(vertices: np.ndarray, faces: np.ndarray) -> Scan:
    """Checks a mesh, drops what is not a triangle in space, and joins vertices that seams split."""
    vertices, faces = np.asarray(vertices, np.float64), np.asarray(faces, np.int64)
    if not len(faces):
        raise ScanError(
            "it holds points but no triangles: export the scan as a surface" if len(vertices) else "it holds no mesh"
        )
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise ScanError("triangles refer to vertices that do not exist; the file is damaged or cut short")
    finite = (np.abs(vertices) < _NO_DATA).all(1)
    whole = faces if finite.all() else faces[finite[faces].all(1)]
    used = np.zeros(len(vertices), bool)
    used[whole] = True
    if not used.any():
        raise ScanError("its vertices are not finite numbers")
    distinct, number = _weld(vertices[used])
    if len(distinct) > MOST_VERTICES:
        raise ScanError(f"it has {len(distinct):,} vertices, more than the limit of {MOST_VERTICES:,}")
    welded = number[np.cumsum(used) - 1][whole]
    a, b, c = welded.T
    welded = welded[(a != b) & (b != c) & (c != a)]
    if len(welded) < FEWEST_TRIANGLES:
        raise ScanError(f"it has only {len(welded)} usable triangles, too few for a face")
    repairs = {"vertices_welded": len(number) - len(distinct), "triangles_dropped": len(faces) - len(welded)}
    return Scan(distinct, welded, repairs={name: count for name, count in repairs.items() if count})
