"""What is known to be true of a scan, and the labelled folder that holds it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

from facenet3d.core.errors import UsageError
from facenet3d.core.result import PLANE_COLUMNS, CleftFinding, Plane
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.landmarks.files import named_points, read_landmarks, read_specimens
from facenet3d.formats.landmarks.names import Points
from facenet3d.formats.landmarks.spreadsheets import landmark_table_bytes
from facenet3d.formats.tables import Names, folded, numbers, read_table

#: One row a scan, with `scan` and any of these columns.
TRUTH_TABLE = "truth.csv"
TRUTH_COLUMNS = (*PLANE_COLUMNS, "cleft_type", "cleft_side", "severity", "rank", "subject", "timepoint", "repaired")
#: It marks an output folder, whose `landmarks.csv` is no one's labels.
OUTPUT_INDEX = "facenet3d.json"
#: What follows a scan's name in its landmark file's, in the order of preference.
LANDMARK_ENDINGS = (
    ".landmarks.csv",
    ".mrk.json",
    ".landmarks.xlsx",
    ".fcsv",
    ".pp",
    "_picked_points.pp",
    ".tps",
    ".pts",
)
_TRUTH_TABLES, _LANDMARK_TABLES = (TRUTH_TABLE, "truth.xlsx"), ("landmarks.csv", "landmarks.xlsx", "landmarks.tps")
_DENSE_SUFFIX = ".dense.safetensors"
# A table for many scans is looked for this many folders up.
_LEVELS = 6


def _truth_rows(path: Path) -> dict[str, Any]:
    rows: list[dict[str, Any]] = list(read_table(path, ["scan"], TRUTH_COLUMNS))
    for column in (*PLANE_COLUMNS, "severity", "rank"):
        for row, value in zip(
            rows, numbers(path, [row.get(column, "") for row in rows], column == "rank"), strict=True
        ):
            row[column] = value
    if repeated := [name for name, count in Counter(row["scan"] for row in rows).items() if name and count > 1]:
        raise UsageError(f"{path} has two rows for the scan {repeated[0]!r}")
    return {row["scan"]: row for row in rows}


def _specimens(path: Path) -> dict[str, Any]:
    """Each name's entries. There should be one."""
    entries = defaultdict(list)
    for each in () if path.with_name(OUTPUT_INDEX).exists() else read_specimens(path):
        entries[each.name].append(each)
    return entries


@lru_cache(maxsize=8)
def _indexed(read: Callable[[Path], dict[str, Any]], path: Path, *stamp: int) -> tuple[dict[str, Any], Names]:
    entries = read(path)
    return entries, Names(entries)


def _entries_above(
    scan: Path, tables: tuple[str, ...], read: Callable[[Path], dict[str, Any]]
) -> Iterator[tuple[Path, Any]]:
    """The scan's entries in tables of its own folder and of those above, which name it by its path from there."""
    for folder in scan.absolute().parents[:_LEVELS]:
        relative = scan.absolute().relative_to(folder)
        for path in filter(Path.is_file, (folder / table for table in tables)):
            try:
                entries, names = _indexed(read, path, path.stat().st_mtime_ns, path.stat().st_size)
            except UsageError:
                if folder == scan.absolute().parent or read is _truth_rows:
                    raise
                continue  # Farther up, a file of that name may be anything.
            if name := names.meant_by(relative.with_suffix("").as_posix()) or names.meant_by(relative.as_posix()):
                yield path, entries[name]


@lru_cache(maxsize=8)
def _spellings(folder: Path, stamp: int) -> dict[str, list[str]]:
    names = defaultdict(list)
    for path in sorted(folder.iterdir()):
        names[folded(path.name)].append(path.name)
    return dict(names)


def _landmark_file(scan: Path) -> Path | None:
    """Its name may be in another letter case or Unicode form, unless another scan's is too."""
    spellings = _spellings(scan.parent.absolute(), scan.parent.stat().st_mtime_ns)
    has_namesake = len(spellings.get(folded(scan.name), ())) > 1
    for ending in LANDMARK_ENDINGS:
        alike = [
            name
            for name in spellings.get(folded(scan.stem + ending), ())
            if name.startswith(scan.stem) or not has_namesake
        ]
        for path in filter(Path.is_file, map(scan.with_name, [scan.stem + ending, *alike])):
            return path
    return None


def _landmarks_of(scan: Path, space: str) -> Points:
    if own := _landmark_file(scan):
        return read_landmarks(own, space)
    for path, (specimen, *others) in _entries_above(scan, _LANDMARK_TABLES, _specimens):
        if others:
            raise UsageError(f"{path} lists {specimen.name!r} more than once")
        return named_points(path, specimen, space)
    return {}


@dataclass(frozen=True)
class Truth(CleftFinding):
    """In the scan's own frame and units."""

    landmarks: dict[str, np.ndarray]
    plane: Plane | None = None
    cleft_type: str | None = None
    cleft_side: str | None = None
    severity: float | None = None
    #: `triangle_centres` with their `triangle_areas` and `triangle_parts`, the template's `correspondence`,
    #: and the `cleft_extent` of each side.
    dense: dict[str, np.ndarray] = field(default_factory=dict)
    subject: str | None = None
    repaired: bool = False

    def write_beside(self, scan: Path) -> dict[str, object]:
        """Writes the scan's label files, and gives its row of `TRUTH_TABLE`."""
        write_atomically(scan.with_suffix(LANDMARK_ENDINGS[0]), landmark_table_bytes(self.landmarks))
        # safetensors writes an array's memory as it lies, whatever its strides.
        dense = {name: np.ascontiguousarray(values) for name, values in self.dense.items()}
        write_atomically(scan.with_suffix(_DENSE_SUFFIX), save(dense))
        findings = {"cleft_type": self.cleft_type, "cleft_side": self.cleft_side, "severity": self.severity}
        plane = zip(PLANE_COLUMNS, [*self.plane.normal.tolist(), self.plane.d], strict=True) if self.plane else ()
        return {"scan": scan.stem, **findings, **dict(plane), "repaired": self.repaired}

    @classmethod
    def read_beside(cls, scan: Path, space: str) -> "Truth":
        row: dict[str, Any] = next((row for _, row in _entries_above(scan, _TRUTH_TABLES, _truth_rows)), {})
        plane = np.array([row.get(column) for column in PLANE_COLUMNS], float)
        if np.isfinite(plane).any() and not (np.isfinite(plane).all() and plane[:3].any()):
            raise UsageError(f"{TRUTH_TABLE}: the row of {row['scan']!r} lacks a number of its plane")
        plane /= np.linalg.norm(plane[:3])
        # Rank 1 is the most severe.
        severity = -row["rank"] if row.get("severity") is None and row.get("rank") is not None else row.get("severity")
        return cls(
            _landmarks_of(scan, space),
            Plane(plane[:3], float(plane[3])) if np.isfinite(plane).all() else None,
            row.get("cleft_type", "").lower() or None,
            row.get("cleft_side", "").lower() or None,
            severity,
            load_file(dense) if (dense := scan.with_suffix(_DENSE_SUFFIX)).exists() else {},
            row.get("subject") or None,
            row.get("repaired", "").lower() in ("true", "yes", "1"),
        )
