"""The geometry of a Wavefront OBJ file. Materials and textures are never opened.

The whole file is cut into words at once with NumPy, which is several times faster than going line by line.
"""

import codecs
import re

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from facenet3d.errors import ScanError

_LONGEST_NUMBER, _LONGEST_INDEX = 40, 10
_SPACE = ord(" ")


def _coordinates(text: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    lengths = ends - starts
    width = min(lengths.max(initial=1), _LONGEST_NUMBER)
    words = sliding_window_view(text, width)[starts] * (np.arange(width) < lengths[:, None])
    try:
        if lengths.max(initial=1) > width:
            raise ValueError
        return words.view(f"S{width}").astype(np.float64).reshape(-1, 3)
    except ValueError:
        raise ScanError("a vertex in the OBJ file has a coordinate that is not a number") from None


def _leading_integers(text: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The 12 of `12/7/9`; 0 where a word starts with no number."""
    negative = text[starts] == ord("-")
    starts = starts + negative
    value, going = np.zeros(len(starts), np.int64), np.ones(len(starts), bool)
    for place in range(_LONGEST_INDEX):
        digit = text[place:][starts] - np.uint8(ord("0"))
        going &= digit < 10
        if not going.any():
            break
        value = np.where(going, 10 * value + digit, value)
    return np.where(negative, -value, value)


def read_obj(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Vertices, and triangles counted from 0. Polygons become fans."""
    content = re.sub(rb"\\\r?\n", b" ", re.sub(rb"#[^\r\n]*", b"", content.removeprefix(codecs.BOM_UTF8)))
    text = np.frombuffer(b"\n" + content + b"\n" * _LONGEST_NUMBER, np.uint8)
    blank = text <= _SPACE
    starts, ends = (np.flatnonzero(blank[:-1] != blank[1:]) + 1).reshape(-1, 2).T
    first = np.searchsorted(starts, np.flatnonzero((text == ord("\n")) | (text == ord("\r"))))
    first, words = first[:-1], np.diff(first)
    first, words = first[words > 0], words[words > 0]
    keyword = np.where(ends[first] - starts[first] == 1, text[starts[first]], 0)
    is_vertex, is_face = keyword == ord("v"), keyword == ord("f")
    if (words[is_vertex | is_face] < 4).any():
        raise ScanError("the OBJ file has an incomplete vertex or face; it may have been cut short")

    at = (first[is_vertex, None] + np.arange(1, 4)).ravel()
    vertices = _coordinates(text, starts[at], ends[at])

    fans = words[is_face] - 3
    polygon = np.repeat(np.arange(len(fans)), fans)
    hub = first[is_face][polygon] + 1
    blade = hub + 1 + np.arange(len(polygon)) - (np.cumsum(fans) - fans)[polygon]
    numbers = _leading_integers(text, starts[np.stack([hub, blade, blade + 1], 1).ravel()]).reshape(-1, 3)
    # A negative index counts back from the last vertex before its line.
    defined = np.cumsum(is_vertex)[is_face][polygon, None]
    return vertices, np.where(numbers < 0, defined + numbers, numbers - 1)
