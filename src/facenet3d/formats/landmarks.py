"""Landmark files: `name,x,y,z` tables and 3D Slicer markups."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from facenet3d.errors import UsageError
from facenet3d.formats.tables import read_table, table_bytes

LANDMARK_SUFFIXES = (".landmarks.csv", ".mrk.json")
# An identifier that Slicer looks for. Nothing fetches it.
_SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"


def _usual(name: str) -> str:
    """`EN.R` and `en r` are `en_r`."""
    return re.sub(r"[.\s-]+", "_", name.strip().lower())


def read_landmarks(path: Path, space: str) -> dict[str, np.ndarray]:
    """The placed points, in the numbers of a mesh that Slicer takes to be in `space`."""
    try:
        if path.name.lower().endswith(".csv"):
            rows = [row for row in read_table(path, ["name", "x", "y", "z"]) if row["x"]]
            return {_usual(row["name"]): np.array([float(row[axis]) for axis in "xyz"]) for row in rows}
        markup = json.loads(path.read_text(encoding="utf-8-sig"))["markups"][0]
        signs = np.array([1, 1, 1] if markup.get("coordinateSystem", "LPS") == space else [-1, -1, 1])
        placed = [
            p for p in markup["controlPoints"] if p.get("position") and p.get("positionStatus", "defined") == "defined"
        ]
        return {_usual(point["label"]): signs * np.array(point["position"], float) for point in placed}
    except UsageError:
        raise
    except (ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{path} is not a landmark file: {error!r}") from error


def landmark_table_bytes(points: Mapping[str, np.ndarray]) -> bytes:
    columns = ["name", "x", "y", "z"]
    return table_bytes(
        columns, (dict(zip(columns, [name, *point.tolist()], strict=True)) for name, point in points.items())
    )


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
