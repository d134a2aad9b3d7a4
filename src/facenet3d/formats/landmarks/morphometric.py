"""The formats of geometric morphometrics, which name no point: tps, and Landmark Editor's `.pts`."""

import re
from collections.abc import Iterable, Mapping
from pathlib import PureWindowsPath

import numpy as np

from facenet3d.formats.landmarks.names import Specimen
from facenet3d.formats.tables import MISSING

# Landmark Editor's mark of a missing point.
_NOT_PLACED = "9999.0"


def _position(words: list[str]) -> list[float] | None:
    if any(word.lower() in MISSING for word in words):
        return None
    x, y, z = (float(word.replace(",", ".")) for word in words)
    return [x, y, z]


def _line(point: np.ndarray | None, missing: str) -> str:
    return " ".join([missing] * 3 if point is None else map(repr, point.tolist()))


def read_tps(text: str) -> list[Specimen]:
    if re.search(r"(?im)^\s*LM\s*=", text):
        raise ValueError("its points are two-dimensional (LM= and not LM3=)")
    specimens = []
    for block in re.split(r"(?im)^\s*LM3\s*=", text)[1:]:
        count, *lines = filter(str.strip, block.splitlines())
        stated = {key.upper(): value.strip() for key, value in re.findall(r"(?m)^\s*(\w+)\s*=(.*)", block)}
        scale = float(stated.get("SCALE", "1").replace(",", "."))
        if len(lines) < int(count):
            raise ValueError("it is cut short")
        name = stated.get("ID") or PureWindowsPath(stated.get("IMAGE", "")).stem
        specimens.append(Specimen(name, [(None, _position(line.split())) for line in lines[: int(count)]], scale=scale))
    return specimens


def tps_bytes(specimens: Iterable[tuple[str, Iterable[np.ndarray | None]]]) -> bytes:
    """geomorph's `readland.tps` takes NA for a missing point."""
    lines = []
    for name, points in specimens:
        rows = [_line(point, "NA") for point in points]
        lines += [f"LM3={len(rows)}", *rows, f"ID={' '.join(name.splitlines())}"]
    return "\n".join([*lines, ""]).encode(errors="backslashreplace")


def read_pts(text: str) -> list[Specimen]:
    """Its single points, S000 and on. Those of curves and patches are semilandmarks."""
    version, count, *rows = (line.split() for line in text.splitlines() if line.strip())
    if version[0].lower() != "version" or len(count) != 1:
        raise ValueError("it does not start with Landmark Editor's 'Version 1.0' and a count")
    if len(rows) < int(count[0]):
        raise ValueError("it is cut short")
    singles = [row for row in rows if not re.fullmatch(r"[CP]\d+-[\d-]+", row[0])]
    return [Specimen("", [(None if re.fullmatch(r"S\d+", row[0]) else row[0], _position(row[1:])) for row in singles])]


def pts_bytes(points: Mapping[str, np.ndarray | None]) -> bytes:
    rows = (f"S{k:03} {_line(point, _NOT_PLACED)}" for k, point in enumerate(points.values()))
    return "\n".join(["Version 1.0", str(len(points)), *rows, ""]).encode()
