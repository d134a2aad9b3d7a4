"""Landmarks in tables: long (a row a point), wide (a row a scan), or bare rows of x, y and z."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from facenet3d.core.errors import UsageError
from facenet3d.formats.landmarks.names import Specimen
from facenet3d.formats.tables import as_records, folded, numbers, read_rows, rows_bytes, table_bytes

# In the order of preference.
_POINT_COLUMNS = ("landmark", "label", "name", "point")
_SCAN_COLUMNS = ("scan", "model name", "specimen", "file", "id", "subject")
_UNIT = r"(\s*[(\[].*)?"
_WIDE = re.compile(
    rf"(?i)(?P<name>.+?)[\s._]+(?P<axis>[xyz]){_UNIT}|(?P<first>[xyz])[\s._]*(?P<then>\d+|(?<=[\s._]).+)"
)
_AXIS = re.compile(rf"(?i)([xyz]){_UNIT}")
_A_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
Cells = list[tuple[tuple[str, int], str | None, list[str]]]  # scan with its row if wide, point, and x, y and z


def _long_axes(header: list[str]) -> list[str]:
    axes = {found[1].lower(): column for column in header if (found := _AXIS.fullmatch(column))}
    return [axes[axis] for axis in "xyz"] if len(axes) == 3 else []


def _wide_axes(header: list[str]) -> dict[str, list[str]]:
    points: dict[str, dict[str, str]] = defaultdict(dict)
    for found in filter(None, map(_WIDE.fullmatch, header)):
        points[(found["name"] or found["then"]).lower()][(found["axis"] or found["first"]).lower()] = found[0]
    return {name: [axes[axis] for axis in "xyz"] for name, axes in points.items() if len(axes) == 3}


def _is_bare(row: list[str]) -> bool:
    return len(row) in (3, 4) and all(map(_A_NUMBER.fullmatch, row[-3:]))


def _column(header: list[str], wanted: tuple[str, ...]) -> str | None:
    return next((column for name in wanted for column in header if column.lower() == name), None)


def _cells(path: Path) -> Cells:
    rows = read_rows(path, lambda row: bool(_long_axes(row) or _wide_axes(row)) or _is_bare(row))
    if not rows:
        raise UsageError(f"{path} has no columns x, y and z, and none like prn_x, prn_y and prn_z")
    if _is_bare(header := rows[0]):
        if wrong := [row for row in rows if len(row) != len(header)]:
            raise UsageError(f"{path}: the row that starts with {wrong[0][0]!r} is not as long as the first")
        return [(("", 0), row[0] if len(row) == 4 else None, row[-3:]) for row in rows]
    if not header[0] and any(row[0] for row in rows):  # R and pandas leave the first column without a name.
        header = ["point" if _column(header, _POINT_COLUMNS) else "name", *header[1:]]
    records, scan = as_records(path, header, rows[1:]), _column(header, _SCAN_COLUMNS)
    if axes := _long_axes(header):
        point = _column(header, _POINT_COLUMNS)
        # An id that never repeats numbers the points.
        if scan and scan.lower() == "id" and len({row[scan] for row in records}) == len(records):
            scan, point = None, point or scan
        if scan and len({bool(row[scan]) for row in records}) > 1:
            raise UsageError(f"{path} has empty or merged cells in its column {scan}: fill it in on every row")
        return [
            ((row[scan] if scan else "", 0), row[point] if point else None, [row[a] for a in axes]) for row in records
        ]
    wide = _wide_axes(header)
    first = next(filter(None, header))
    scan = scan or (None if _WIDE.fullmatch(first) else first)
    return [
        ((row[scan] if scan else "", number), name, [row[axis] for axis in axes])
        for number, row in enumerate(records)
        for name, axes in wide.items()
    ]


def _joined(parts: list[tuple[str, list]]) -> list[Specimen]:
    """Spellings of one name are one scan's, unless they list the same point. Then they are two scans."""
    specimens, first = [], dict[str, list]()
    for name, points in parts:
        earlier = first.setdefault(folded(name), points)
        if earlier is not points and {point for point, _ in earlier}.isdisjoint(point for point, _ in points):
            earlier += points
        else:
            specimens.append(Specimen(name, points))
    return specimens


def read_landmark_table(path: Path) -> list[Specimen]:
    cells, specimens = _cells(path), defaultdict(list)
    values = numbers(path, [cell for _, _, position in cells for cell in position])
    for k, (scan, point, _) in enumerate(cells):
        position = [value for value in values[3 * k : 3 * k + 3] if value is not None]
        if 0 < len(position) < 3:
            raise UsageError(f"{path}: {point or f'point {k + 1}'} lacks one of its coordinates")
        specimens[scan].append((point, position or None))
    return _joined([(name, points) for (name, _), points in specimens.items()])


def _axes(point: np.ndarray | None, prefix: str = "") -> dict[str, float | None]:
    return {prefix + axis: None if point is None else float(point[k]) for k, axis in enumerate("xyz")}


def landmark_table_bytes(points: Mapping[str, np.ndarray | None]) -> bytes:
    return table_bytes(["name", *"xyz"], ({"name": name} | _axes(point) for name, point in points.items()))


def wide_table_bytes(specimens: Mapping[str, Mapping[str, np.ndarray | None]]) -> bytes:
    return rows_bytes(
        [
            {"scan": scan}
            | {key: value for name, point in points.items() for key, value in _axes(point, f"{name}_").items()}
            for scan, points in specimens.items()
        ]
    )
