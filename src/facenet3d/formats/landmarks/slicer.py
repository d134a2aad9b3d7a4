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
    return [Specimen("", points, _SPACES[markup.get("coordinateSystem", "LPS")])]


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
    rows = csv.DictReader(lines, stated.get("columns", _COLUMNS).split(","))
    points = [(row.get("label"), [float(row[axis]) for axis in "xyz"]) for row in rows]
    return [Specimen("", points, _SPACES[stated.get("CoordinateSystem", "RAS")])]


def fcsv_bytes(points: Mapping[str, np.ndarray | None], space: str) -> bytes:
    """The format has no place for a missing point."""
    rows = [
        dict(zip(_COLUMNS.split(","), [k + 1, *point.tolist(), 0, 0, 0, 1, 1, 1, 0, name], strict=False))
        for k, (name, point) in enumerate(points.items())
        if point is not None
    ]
    head = f"# Markups fiducial file version = 4.11\r\n# CoordinateSystem = {space}\r\n# columns = "
    return head.encode() + table_bytes(_COLUMNS.split(","), rows)
