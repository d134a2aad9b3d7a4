"""3D Slicer's markups: `.mrk.json` and the older `.fcsv`."""

import csv
import json
import re
from collections.abc import Mapping

import numpy as np

from facenet3d.formats.landmarks.names import Specimen
from facenet3d.formats.tables import table_bytes

# An identifier that Slicer looks for. Nothing fetches it.
_SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_SPACES = {"0": "RAS", "1": "LPS", "RAS": "RAS", "LPS": "LPS"}
_MM_PER_UNIT = {"nm": 1e-6, "um": 1e-3, "mm": 1.0, "cm": 10.0, "m": 1000.0}
# Slicer adds a point's state to an fcsv row without listing it among the columns. The others are unplaced or skipped.
_STATE, _PLACED = "state", "2"
_FIRST_TO_TURN_MESHES = (4, 11)


def read_markups(text: str) -> list[Specimen]:
    markup, *others = json.loads(text)["markups"]
    if others:
        raise ValueError("it holds several markups, and only one can be read")
    points = [
        (
            point.get("label"),
            (point.get("position") or None) if point.get("positionStatus", "defined") == "defined" else None,
        )
        for point in markup["controlPoints"]
    ]
    # A unit is its code, or a list of that, the coding scheme and its meaning. Slicer takes a mesh to be in mm.
    unit = unit[0] if isinstance(unit := markup.get("coordinateUnits") or "mm", list) else unit
    if unit not in _MM_PER_UNIT:
        raise ValueError(f"its coordinateUnits are {unit!r}, and none of {', '.join(_MM_PER_UNIT)}")
    return [Specimen("", points, _SPACES[markup.get("coordinateSystem", "LPS")], _MM_PER_UNIT[unit])]


def markups_bytes(points: Mapping[str, np.ndarray | None], space: str) -> bytes:
    """The points in the mesh's own numbers under the mesh's label, so that Slicer lays them on it."""
    control_points = [
        {"label": name}
        | (
            {"positionStatus": "undefined"}
            if point is None
            else {"position": point.tolist(), "positionStatus": "defined"}
        )
        for name, point in points.items()
    ]
    markup = {"type": "Fiducial", "coordinateSystem": space, "controlPoints": control_points}
    return json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=1).encode()


def read_fcsv(text: str) -> list[Specimen]:
    stated = dict(re.findall(r"(?m)^#\s*(\w+)\s*=\s*(\S+)", text))
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("#")]
    rows = csv.DictReader(lines, [*stated.get("columns", _COLUMNS).split(","), _STATE])
    space = _SPACES[stated.get("CoordinateSystem", "RAS")]
    version = re.search(r"(?m)^#.*version\s*=\s*(\d+)\.(\d+)", text)
    # An early Slicer took every mesh to be in RAS, so there the points in RAS have the mesh's own numbers.
    is_early = version is not None and (int(version[1]), int(version[2])) < _FIRST_TO_TURN_MESHES
    signs = (-1, -1, 1) if is_early and space == "LPS" else (1, 1, 1)
    points = [
        (
            row.get("label"),
            [sign * float(row[axis]) for sign, axis in zip(signs, "xyz", strict=True)]
            if (row[_STATE] or _PLACED).strip() == _PLACED
            else None,
        )
        for row in rows
    ]
    return [Specimen("", points, None if is_early else space)]


def fcsv_bytes(points: Mapping[str, np.ndarray | None], space: str) -> bytes:
    """The format has no place for a missing point."""
    rows = [
        dict(zip(_COLUMNS.split(","), [k + 1, *point.tolist(), 0, 0, 0, 1, 1, 1, 0, name], strict=False))
        for k, (name, point) in enumerate(points.items())
        if point is not None
    ]
    head = f"# Markups fiducial file version = 4.11\r\n# CoordinateSystem = {space}\r\n# columns = "
    return head.encode() + table_bytes(_COLUMNS.split(","), rows)
