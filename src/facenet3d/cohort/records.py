"""`result.json`, the lasting record of one scan, and the table rows that are made from it."""

import math
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import numpy as np

from facenet3d.measures.catalogue import FARKAS, SURGICAL, THESIS
from facenet3d.models.template import TEMPLATE_VERSION
from facenet3d.result import NOTICE, PLANE_COLUMNS, Result

FORMAT_VERSION = 1
COHORT_COLUMNS = (
    *("scan", "source", "sha256", "status", "reason", "mm_per_unit"),
    *PLANE_COLUMNS,
    *THESIS,
    *("cleft_type", "cleft_side", "severity", "severity_source", "model_version"),
    *SURGICAL,
    *FARKAS,
)
LANDMARK_COLUMNS = ("scan", "landmark", "x", "y", "z", "uncertainty_mm", "state")
MEASURE_COLUMNS = ("scan", "measure", "value", "low", "high")

Record = dict[str, Any]
_RELEASE = version("facenet3d")


def _plain(value: Any, digits: int | None = None) -> Any:
    """What JSON can hold: lists for arrays and null for NaN."""
    if isinstance(value, dict):
        return {key: _plain(each, digits) for key, each in value.items()}
    if isinstance(value, np.ndarray | list | tuple):
        return [_plain(each, digits) for each in (value.tolist() if isinstance(value, np.ndarray) else value)]
    if isinstance(value, float):
        return None if not math.isfinite(value) else float(f"{value:.{digits}g}" if digits else value)
    return value


def record_of(
    result: Result,
    scan: str,
    source: str,
    manifest: dict[str, str],
    settings: dict[str, Any],
) -> Record:
    landmarks = {
        name: {
            "position": _plain(point),
            "uncertainty_mm": _plain(result.uncertainty_mm[name], 3),
            "state": result.states[name],
        }
        for name, point in result.landmarks.items()
    }
    return {
        "format_version": FORMAT_VERSION,
        "facenet3d": _RELEASE,
        "notice": NOTICE,
        "scan": scan,
        "source": source,
        "sha256": result.sha256,
        "status": result.status,
        "reason": result.reason,
        "mm_per_unit": result.mm_per_unit,
        "plane": result.plane and _plain(result.plane._asdict()),
        "measures": _plain(result.measures, 5),
        "intervals": _plain(result.intervals, 5),
        "cleft_type": result.cleft_type,
        "cleft_side": result.cleft_side,
        "severity": _plain(result.severity, 7),
        "severity_source": result.severity_source,
        "model_version": result.model_version,
        "template_version": TEMPLATE_VERSION,
        "manifest": manifest,
        "repairs": result.repairs,
        "settings": settings,
        "quality": _plain(result.quality, 4),
        "face_from_scan": _plain(result.face_from_scan),
        "landmarks": landmarks,
        "grid": _plain(result.grid, 4),
    }


def cohort_row(record: Record) -> dict[str, Any]:
    plane = record["plane"] and dict(
        zip(PLANE_COLUMNS, [*record["plane"]["normal"], record["plane"]["d"]], strict=True)
    )
    return (
        record["manifest"]
        | {key: record[key] for key in COHORT_COLUMNS if key in record}
        | record["measures"]
        | (plane or {})
    )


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
    for name, (low, high) in record["intervals"].items():
        yield {"scan": record["scan"], "measure": name, "value": values[name], "low": low, "high": high}
