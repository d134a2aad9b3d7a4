"""Writing binary PLY, and checking and tidying a PLY file for trimesh."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from facenet3d.core.errors import ScanError
from facenet3d.core.result import Mesh
from facenet3d.formats.limits import check_counts
from facenet3d.formats.numerals import with_plain_nans

HEADER_BYTES = 2**16
_FACE_ROW = [("count", "u1"), ("corners", "<i4", 3)]
_CORNERS = (b"vertex_indices", b"vertex_index")


def ply_bytes(
    vertices: np.ndarray,
    faces: np.ndarray,
    comment: str,
    flags: Mapping[str, np.ndarray] | None = None,
    exact: bool = False,
) -> bytes:
    """`flags` are further vertex properties, bytes if boolean and otherwise floats. `exact` coordinates are doubles."""
    flags = flags or {}
    vertex_rows = np.empty(
        len(vertices),
        [
            ("xyz", "<f8" if exact else "<f4", 3),
            *((name, "u1" if each.dtype == bool else "<f4") for name, each in flags.items()),
        ],
    )
    for name, values in {"xyz": vertices, **flags}.items():
        vertex_rows[name] = values
    face_rows = np.empty(len(faces), _FACE_ROW)
    face_rows["count"], face_rows["corners"] = 3, faces
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment {comment}",
        f"element vertex {len(vertices)}",
        *(f"property {'double' if exact else 'float'} {axis}" for axis in "xyz"),
        *(f"property {'uchar' if each.dtype == bool else 'float'} {name}" for name, each in flags.items()),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    return "\n".join(header).encode() + vertex_rows.tobytes() + face_rows.tobytes()


def read_written_ply(path: Path) -> tuple[Mesh, dict[str, np.ndarray]]:
    """The mesh and flags of a file that `ply_bytes` wrote without `exact`."""
    header, _, body = path.read_bytes().partition(b"end_header\n")
    flags = [name.decode() for name in re.findall(rb"property uchar (\w+)", header)]
    row = np.dtype([("xyz", "<f4", 3), *((name, "u1") for name in flags)])
    try:
        vertex_count, face_count = map(int, re.findall(rb"element \w+ (\d+)", header))
        vertices = np.frombuffer(body, row, vertex_count)
        faces = np.frombuffer(body, _FACE_ROW, face_count, vertices.nbytes)["corners"]
        if len(body) != vertices.nbytes + 13 * face_count or not 0 <= faces.min() <= faces.max() < vertex_count:
            raise ValueError
    except ValueError:
        raise ScanError(f"its {path.name} is not as it was written: delete it and analyse the scan again") from None
    return Mesh(vertices["xyz"].astype(float), faces.astype(np.int64)), {name: vertices[name] > 0 for name in flags}


@dataclass(frozen=True)
class _Element:
    name: bytes
    count: int
    #: Each property's size in bytes, and for a list the size of its count and its name.
    properties: list[tuple[int, int, bytes]]

    @property
    def smallest_row(self) -> int:
        return sum(
            counter + 3 * size if name in _CORNERS else counter or size for size, counter, name in self.properties
        )


def _size(kind: bytes) -> int:
    if not (found := re.fullmatch(rb"u?(char|short|int|float|double)(8|16|32|64)?", kind)):
        raise ScanError("the PLY file's header is damaged")
    return int(found[2]) // 8 if found[2] else {b"char": 1, b"short": 2, b"double": 8}.get(found[1], 4)


def checked_elements(start: bytes) -> list[_Element]:
    """What the header at the start of a file promises, if that is within the limits."""
    if not start.removeprefix(codecs.BOM_UTF8).startswith(b"ply"):
        raise ScanError("it holds no mesh: it does not start as a PLY file does")
    elements: list[_Element] = []
    for line in start.partition(b"end_header")[0].splitlines():
        match line.split():
            case [b"element", name, count] if count.isdigit() and len(count) < 30:
                elements.append(_Element(name, int(count), []))
            case [b"property", b"list", counter, kind, name] if elements:
                elements[-1].properties.append((_size(kind), _size(counter), name))
            case [b"property", kind, _] if elements:
                elements[-1].properties.append((_size(kind), 0, b""))
    counts = {element.name: element.count for element in elements}
    check_counts(counts.get(b"vertex", 0), counts.get(b"face", 0))
    return elements


def _as_triangles(element: _Element, body: bytes, order: Literal["little", "big"]) -> bytes:
    """Binary faces with any numbers of corners, as rows of the byte 3 and three corners."""
    triangles, at = bytearray(), 0
    for _ in range(element.count):
        for size, counter, name in element.properties:
            count = int.from_bytes(body[at : at + counter], order) if counter else 1
            row, at = body[at + counter : (end := at + counter + count * size)], end
            if end > len(body):
                raise ScanError("the PLY file is cut short")
            for blade in range(size, (count - 1) * size, size) if name in _CORNERS else ():
                triangles += b"\3" + row[:size] + row[blade : blade + 2 * size]
    return bytes(triangles)


def plain_ply(content: bytes) -> bytes:
    """The file as trimesh reads it rightly: whole, without comments, and if binary with one kind of polygon."""
    elements = checked_elements(content[:HEADER_BYTES])
    header, end, body = content.removeprefix(codecs.BOM_UTF8).partition(b"end_header")
    header, (newline, _, body) = re.sub(rb"(?m)^(comment|obj_info).*\n", b"", header), body.partition(b"\n")
    if b"format ascii" in header:
        body = re.sub(rb"\n\s*\n", b"\n", with_plain_nans(body).lstrip())
        if body.strip().count(b"\n") + 1 < sum(element.count for element in elements):
            raise ScanError("the PLY file is cut short")
    elif len(body) < (least := sum(element.count * element.smallest_row for element in elements)):
        raise ScanError("the PLY file is cut short")
    elif len(body) > least and [element.name for element in elements[:2]] == [b"vertex", b"face"]:
        start, corners = (
            elements[0].count * elements[0].smallest_row,
            re.search(rb"list\s+\w+\s+(\w+)\s+vertex_ind", header),
        )
        if corners:
            triangles = _as_triangles(elements[1], body[start:], "big" if b"big_endian" in header else "little")
            faces = b"element face %d\nproperty list uchar %s vertex_indices\n"
            header = re.split(rb"element\s+face", header)[0] + faces % (
                len(triangles) // (1 + 3 * _size(corners[1])),
                corners[1],
            )
            body = body[:start] + triangles
    return header + end + newline + b"\n" + body
