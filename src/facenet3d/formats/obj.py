"""Wavefront OBJ.

A block of the file is cut into words at once with NumPy, which is several times faster than going line by line.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from facenet3d.core.errors import ScanError
from facenet3d.formats.limits import check_counts
from facenet3d.formats.numerals import with_plain_nans

_LONGEST_NUMBER, _LONGEST_INDEX = 40, 10
_SPACE = ord(" ")
# What fits the cache. It also bounds the memory of the words' positions.
_BLOCK_BYTES = 2**19
_LONGEST_LINE_BYTES, _LAST_LINE_BYTES = 2**25, 512
_LINE_END = re.compile(rb"[\r\n]")


class _Block:
    """Whole lines as words. Lines are known by the position of their first word."""

    def __init__(self, content: bytes) -> None:
        self.text = text = np.frombuffer(b"\n" + content + b"\n" * _LONGEST_NUMBER, np.uint8)
        blank = text <= _SPACE
        self.starts, self.ends = (np.flatnonzero(blank[:-1] != blank[1:]) + 1).reshape(-1, 2).T
        first = np.searchsorted(self.starts, np.flatnonzero((text == ord("\n")) | (text == ord("\r"))))
        first, words = first[:-1], np.diff(first)
        self.first, self.words = first[words > 0], words[words > 0]

    def lines(self, keyword: bytes, fewest_words: int = 1) -> np.ndarray:
        starts = self.starts[self.first]
        chosen = self.ends[self.first] - starts == len(keyword)
        for place, letter in enumerate(keyword):
            chosen &= self.text[place:][starts] == letter
        if (self.words[chosen] < fewest_words).any():
            raise ScanError("the OBJ file has an incomplete vertex or face; it may have been cut short")
        return chosen

    def numbers(self, lines: np.ndarray, places: range) -> np.ndarray:
        at = (self.first[lines, None] + np.array(places)).ravel()
        lengths = self.ends[at] - self.starts[at]
        width = min(lengths.max(initial=1), _LONGEST_NUMBER)
        words = sliding_window_view(self.text, width)[self.starts[at]] * (np.arange(width) < lengths[:, None])
        try:
            if lengths.max(initial=1) > width:
                raise ValueError
            return words.view(f"S{width}").astype(np.float64).reshape(-1, len(places))
        except ValueError:
            raise ScanError("a vertex in the OBJ file has a coordinate that is not a number") from None

    def fans(self, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each triangle of the polygons: where its three words start, and its line."""
        blades = self.words[lines] - 3
        polygon = np.repeat(np.arange(len(blades)), blades)
        hub = self.first[lines][polygon] + 1
        blade = hub + 1 + np.arange(len(polygon)) - (np.cumsum(blades) - blades)[polygon]
        return self.starts[np.stack([hub, blade, blade + 1], 1)], np.flatnonzero(lines)[polygon]

    def indices(self, starts: np.ndarray, defined: np.ndarray) -> np.ndarray:
        """The 12 of `12/7/9`, counted from 0; -1 for no number. A negative one counts back from `defined`."""
        negative = self.text[starts] == ord("-")
        starts = starts + negative
        value, going = np.zeros(starts.shape, np.int64), np.ones(starts.shape, bool)
        for place in range(_LONGEST_INDEX):
            digit = self.text[place:].take(starts) - np.uint8(ord("0"))
            going &= digit < 10
            if not going.any():
                break
            value = np.where(going, 10 * value + digit, value)
        return np.where(negative, defined[:, None] - value, value - 1)


def _uncommented(lines: bytes) -> bytes:
    lines = with_plain_nans(lines)
    return re.sub(rb"#[^\r\n]*", b"", lines) if b"#" in lines else lines


def _blocks(content: bytes) -> Iterator[_Block]:
    content = content.removeprefix(codecs.BOM_UTF8)
    if b"\\" in content and re.search(rb"\\\r?\n", content):  # It joins two lines, unless it ends a name.
        content = re.sub(rb"(?m)^([ \t]*(?:[go]|usemtl|mtllib)[ \t].*\n)|\\\r?\n", rb"\1 ", _uncommented(content))
    start = 0
    while start < len(content):
        end = found.end() if (found := _LINE_END.search(content, start + _BLOCK_BYTES)) else len(content)
        if end - start > _LONGEST_LINE_BYTES:
            raise ScanError("it holds no mesh: it is not made of lines of text")
        yield _Block(_uncommented(content[start:end]))
        start = end


def _ends_early(content: bytes, vertices: np.ndarray, faces: np.ndarray) -> bool:
    """In the zeros of a copy that stopped, or within the last corner of a face. OBJ has no mark of its end."""
    if content.endswith(bytes(_LONGEST_NUMBER)):
        return len(vertices) > 0
    if not (line := re.search(rb"[\r\n]f[ \t]+(\S+)[^\r\n#]*[ \t]([-\d/]+)\Z", content[-_LAST_LINE_BYTES:])):
        return False
    first, last = (corner.split(b"/") for corner in line.groups())
    if len(last) < len(first) or (first[-1] and not last[-1]):
        return True
    # A number that lost digits names some vertex far away.
    corners = vertices.take(faces[-100:], 0, mode="clip") if len(vertices) else np.zeros((1, 3, 3))
    reach = np.ptp(corners, axis=1).max(1)
    return len(last[0]) < len(first[0]) and reach[-1] > 3 * reach[:-1].max(initial=0) > 0


def read_obj(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Vertices, and triangles counted from 0. Polygons become fans."""
    vertices, faces, vertex_count, face_count = [np.zeros((0, 3))], [np.zeros((0, 3), np.int64)], 0, 0
    for block in _blocks(content):
        is_vertex = block.lines(b"v", 4)
        corners, line = block.fans(block.lines(b"f", 4))
        vertices.append(block.numbers(is_vertex, range(1, 4)))
        faces.append(block.indices(corners, vertex_count + np.cumsum(is_vertex)[line]))
        vertex_count, face_count = vertex_count + len(vertices[-1]), face_count + len(line)
        check_counts(vertex_count, face_count)
    mesh = np.concatenate(vertices), np.concatenate(faces)
    if _ends_early(content, *mesh):
        raise ScanError("the OBJ file is cut short")
    return mesh


@dataclass(frozen=True)
class ObjAppearance:
    vertex_colours: np.ndarray  # (V, 3) in the file's own range; NaN where there is none
    corner_uv: np.ndarray  # (F, 3, 2); NaN where there is none
    face_material: np.ndarray  # positions in `materials`
    materials: list[bytes]
    libraries: list[bytes]


def _arguments(keyword: bytes, content: bytes) -> list[bytes]:
    return [each.strip() for each in re.findall(rb"(?<![^\r\n])[ \t]*" + keyword + rb"(?![^\s#])([^\r\n#]*)", content)]


def read_obj_appearance(content: bytes) -> ObjAppearance:
    """Of a file that `read_obj` has read."""
    colours, uv, corner_uv, face_material, materials, uv_count = [], [], [], [], [b""], 0
    for block in _blocks(content):
        is_vertex, is_uv = block.lines(b"v"), block.lines(b"vt") & (block.words >= 3)
        coloured = is_vertex & (block.words >= 7)
        colours.append(np.full((is_vertex.sum(), 3), np.nan))
        colours[-1][coloured[is_vertex]] = block.numbers(coloured, range(4, 7))
        uv.append(block.numbers(is_uv, range(1, 3)))

        corners, line = block.fans(block.lines(b"f"))
        stops = np.flatnonzero((block.text == ord("/")) | (block.text <= _SPACE))
        stop = stops[np.searchsorted(stops, corners)]
        numbers = block.indices(stop + 1, uv_count + np.cumsum(is_uv)[line])
        corner_uv.append(np.where(block.text[stop] == ord("/"), numbers, -1))
        uv_count += len(uv[-1])

        changes = block.lines(b"usemtl") & (block.words > 1)
        face_material.append(len(materials) - 1 + np.cumsum(changes)[line])
        spans = zip(
            block.starts[block.first[changes] + 1], block.ends[(block.first + block.words)[changes] - 1], strict=True
        )
        materials += [block.text[start:end].tobytes() for start, end in spans]
    table, numbers = np.concatenate([*uv, np.full((1, 2), np.nan)]), np.concatenate(corner_uv)
    distinct, material = np.unique(np.array(materials, object), return_inverse=True)
    return ObjAppearance(
        np.concatenate(colours),
        table[np.where((numbers >= 0) & (numbers < uv_count), numbers, -1)],
        material[np.concatenate(face_material)],
        distinct.tolist(),
        _arguments(b"mtllib", content.removeprefix(codecs.BOM_UTF8)),
    )
