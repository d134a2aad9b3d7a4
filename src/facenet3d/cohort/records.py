"""`result.json`, the lasting record of one scan: from a result, back to one, and as table rows."""

import math
import re
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

from facenet3d.core import anatomy
from facenet3d.core.result import NOTICE, PLANE_COLUMNS, Plane, Result
from facenet3d.stages.landmarks.pose import unit_face_from
from facenet3d.stages.measures.catalogue import FARKAS, MEASURES, SURGICAL, THESIS

COHORT_COLUMNS = (
    *("scan", "source", "sha256", "status", "reason", "mm_per_unit"),
    *PLANE_COLUMNS,
    *THESIS,
    *("cleft_type", "cleft_side", "severity", "severity_source", "model_version"),
    *SURGICAL,
    *FARKAS,
)
#: They come last, and only once someone has worked in the workspace.
WORKSPACE_COLUMNS = ("workspace_decision", "workspace_corrections")
LANDMARK_COLUMNS = ("scan", "landmark", "x", "y", "z", "uncertainty_mm", "state")
MEASURE_COLUMNS = ("scan", "measure", "value", "low", "high")
RELEASE = version("facenet3d")
Record = dict[str, Any]
_AS_THEY_ARE = (
    *("sha256", "status", "reason", "mm_per_unit", "cleft_type", "cleft_side", "severity_source", "model_version"),
    *("template_version", "repairs", "space", "face_width", "worth_retrying"),
)


# What every release has written.
_ENTRIES = {
    *("scan", "source", "sha256", "status", "reason", "mm_per_unit", "plane", "measures", "intervals", "cleft_type"),
    *("cleft_side", "severity", "model_version", "manifest", "settings", "quality", "landmarks", "pictures"),
}


def _plain(value: Any, digits: int | None = None) -> Any:
    """What JSON can hold: lists for arrays and null for NaN."""
    if isinstance(value, float):
        return None if not math.isfinite(value) else float(f"{value:.{digits}g}" if digits else value)
    if isinstance(value, dict):
        return {key: _plain(each, digits) for key, each in value.items()}
    if isinstance(value, np.ndarray | list | tuple):
        return [_plain(each, digits) for each in (value.tolist() if isinstance(value, np.ndarray) else value)]
    return value


def record_of(result: Result) -> Record:
    """Without what the folder knows of the scan."""
    landmarks = {
        name: {
            "position": _plain(point),
            "uncertainty_mm": _plain(result.uncertainty_mm[name], 3),
            "state": result.states[name],
        }
        for name, point in result.landmarks.items()
    }
    return {
        "facenet3d": RELEASE,
        "notice": NOTICE,
        **{name: getattr(result, name) for name in _AS_THEY_ARE},
        # `status` and `reason` also answer to the manifest, which may change.
        "own_reason": result.reason,
        "plane": result.plane and _plain(result.plane._asdict()),
        "measures": _plain(result.measures, 5),
        "intervals": _plain(result.intervals, 5),
        "severity": _plain(result.severity, 7),
        "quality": _plain(result.quality, 4),
        "face_from_scan": _plain(result.face_from_scan),
        "landmarks": landmarks,
        "grid": _plain(result.grid, 4),
        "rank_summary": _plain(result.rank_summary, 5),
    }


def _array(values: Any) -> np.ndarray | None:
    return None if values is None else np.array(values, float)


def result_of(record: Record) -> Result:
    """Without its surfaces."""
    landmarks, plane = record["landmarks"], record["plane"]
    return Result(
        **{name: record[name] for name in (*_AS_THEY_ARE, "measures", "severity", "quality")},
        intervals={name: tuple(ends) for name, ends in record["intervals"].items()},
        landmarks={name: _array(each["position"]) for name, each in landmarks.items()},
        uncertainty_mm={name: each["uncertainty_mm"] for name, each in landmarks.items()},
        states={name: each["state"] for name, each in landmarks.items()},
        plane=plane and Plane(np.array(plane["normal"]), plane["d"]),
        grid={name: np.array(rows, float) for name, rows in record["grid"].items()},
        face_from_scan=_array(record["face_from_scan"]),
        rank_summary=_array(record["rank_summary"]),
    )


def is_whole(record: Record) -> bool:
    return record.keys() >= _ENTRIES


def stand_in(name: str, reason: str, row: dict[str, str], manifest: dict[str, str]) -> Record:
    """The failed record of a scan whose own is lost, with what its last `row` of the cohort table tells."""
    result = Result("failed", reason, row.get("model_version", ""), dict.fromkeys(MEASURES), worth_retrying=True)
    sha256 = digest if re.fullmatch("[0-9a-f]{64}", digest := row.get("sha256", "")) else None
    known = {"scan": name, "source": row.get("source", ""), "sha256": sha256, "manifest": manifest}
    return record_of(result) | known | {"settings": None, "inputs": None, "has_meshes": False, "pictures": []}


def upgraded(record: Record) -> Record:
    """With the entries that release 0.1.0 did not write, and with no value for a measure that came later."""
    record = record | {"measures": dict.fromkeys(MEASURES) | record["measures"]}
    if "own_reason" in record:
        return record
    own = [each for each in record["reason"].split("; ") if "manifest" not in each and "may be mirrored" not in each]
    record = record | {"own_reason": "; ".join(own), "space": "LPS", "face_width": None, "worth_retrying": False}
    record |= {"rank_summary": None, "inputs": None, "has_meshes": bool(record["pictures"])}
    if record["face_from_scan"]:
        known = result_of(record).face_landmarks
        points = torch.tensor(np.array([known.get(name, np.zeros(3)) for name in anatomy.LANDMARKS]))
        weights = torch.tensor([anatomy.POINTS[k] in known for k in anatomy.STABLE]) + 1e-9
        record["face_width"] = 1 / float(unit_face_from(points, weights).scale)
    return record


def cohort_row(record: Record) -> dict[str, Any]:
    plane = record["plane"] and dict(
        zip(PLANE_COLUMNS, [*record["plane"]["normal"], record["plane"]["d"]], strict=True)
    )
    own = {key: record[key] for key in (*COHORT_COLUMNS, *WORKSPACE_COLUMNS) if key in record}
    return record["manifest"] | own | record["measures"] | (plane or {})


def landmark_rows(record: Record) -> Iterator[dict[str, Any]]:
    for name, landmark in record["landmarks"].items():
        yield {
            "scan": record["scan"],
            "landmark": name,
            **landmark,
            **dict(zip("xyz", landmark["position"] or (), strict=False)),
        }


def measure_rows(record: Record) -> Iterator[dict[str, Any]]:
    values = record["measures"] | {"severity": record["severity"]}
    for name in (name for name, value in values.items() if value is not None):
        low, high = record["intervals"].get(name, (None, None))
        yield {"scan": record["scan"], "measure": name, "value": values[name], "low": low, "high": high}
