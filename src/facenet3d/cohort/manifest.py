"""The user's table of what is known about each scan, and the checks of a result against it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from facenet3d.cohort.discovery import ScanPath
from facenet3d.cohort.records import COHORT_COLUMNS, WORKSPACE_COLUMNS, Record
from facenet3d.core.errors import UsageError
from facenet3d.formats.tables import MISSING, Names, read_table

Row = dict[str, str]

_COLUMNS = ("subject", "age_days", "sex", "group", "timepoint", "recorded_side", "rank")
_SIDES = {"l": "left", "r": "right", "b": "bilateral", "both": "bilateral"}
_SIDES |= {side: side for side in ("left", "right", "bilateral", "none")}
# A mark before three digits may separate thousands, so it is refused.
_DAYS = re.compile(r"(?![1-9]\d?\.\d{3}$)\d+(\.\d*|,\d{1,2})?")
# The usual face width at each age, and the ratio beyond which a face cannot be of that age.
_AGES_DAYS, _WIDTHS_MM, _WIDEST_RATIO = (0, 120, 365, 2200, 6500), (57, 63, 70, 80, 91), 1.25
_FILE_GONE = "its file is no longer in the folder of scans, so check that it still belongs to the cohort"


def _value(row: Row, column: str) -> str | None:
    return None if (value := row.get(column, "").lower()) in MISSING else value


def recorded_side(row: Row) -> str | None:
    return _SIDES.get(_value(row, "recorded_side") or "")


def age_days(row: Row) -> float | None:
    return float(age.replace(",", ".")) if (age := _value(row, "age_days")) and _DAYS.fullmatch(age) else None


def read_manifest(path: Path) -> dict[str, Row]:
    """For each scan name, the other columns."""
    manifest: dict[str, Row] = {}
    for row in read_table(path, ["scan"], _COLUMNS):
        scan = row.pop("scan").replace("\\", "/")
        if taken := row.keys() & {*COHORT_COLUMNS, *WORKSPACE_COLUMNS}:
            raise UsageError(f"{path}: rename the column {', '.join(sorted(taken))}; cohort.csv has one of that name")
        if scan in manifest:
            raise UsageError(f"{path} has two rows for the scan {scan!r}")
        if (side := _value(row, "recorded_side")) and side not in _SIDES:
            raise UsageError(f"{path}: recorded_side of {scan!r} must be left, right, bilateral or none, not {side!r}")
        if (age := _value(row, "age_days")) and not _DAYS.fullmatch(age):
            raise UsageError(f"{path}: age_days of {scan!r} must be a plain number, not {age!r}")
        manifest[scan] = row
    return manifest


def take_rows(
    manifest: dict[str, Row], scans: Sequence[ScanPath], names: Sequence[str], sources: dict[str, str]
) -> list[Row]:
    """Takes each scan's row out of the manifest, by its name or else its file's, with or without the extension.

    `sources` holds every name of the output folder with its file.
    """
    choices = [
        [each + ending for each in dict.fromkeys((name, scan.name)) for ending in ("", scan.path.suffix)]
        for scan, name in zip(scans, names, strict=True)
    ]
    known = Names({cell for cells in choices for cell in cells})
    for cell in list(manifest):
        if (meant := known.meant_by(cell)) and meant not in manifest:
            manifest[meant] = manifest.pop(cell)
    claims = Counter(name + ending for name, source in sources.items() for ending in ("", Path(source).suffix))
    claims.update(cell for cells in choices for cell in cells[2:])
    taken = []
    for scan, cells in zip(scans, choices, strict=True):
        listed = [cell for cell in cells if cell in manifest]
        sure = [cell for cell in listed if cell in cells[:2] or claims[cell] == 1]
        if listed and not sure:
            raise UsageError(
                f"{scan.path} is named {cells[0]!r} because {scan.name!r} is taken, so the manifest's row "
                f"{listed[0]!r} could mean either scan: give {cells[0]!r} a row of its own"
            )
        if others := [cell for cell in sure if manifest[cell] != manifest[sure[0]]]:
            raise UsageError(
                f"{scan.path} is named {cells[0]!r} in the results, so the manifest's rows {sure[0]!r} and "
                f"{others[0]!r} both mean it: keep one of them"
            )
        taken.append(sure[0] if sure else None)
    return [manifest.pop(cell, {}) if cell else {} for cell in taken]


def _disagreements(record: Record, row: Row) -> Iterator[str]:
    recorded, found = recorded_side(row), record["cleft_side"] or record["cleft_type"]
    if recorded and recorded != found:
        mirrored = "; the scan may be mirrored" if {recorded, found} == {"left", "right"} else ""
        yield f"the manifest records the cleft as {recorded}, but the scan's reads as {found}{mirrored}"
    if (age := age_days(row)) is not None and record["mm_per_unit"]:
        ratio = record["face_width"] / np.interp(age, _AGES_DAYS, _WIDTHS_MM)
        if max(ratio, 1 / ratio) > _WIDEST_RATIO:
            size = "large" if ratio > 1 else "small"
            yield f"the face is too {size} for the manifest's age of {row['age_days']} days"


def with_manifest(record: Record, row: Row) -> Record:
    """The record with this row, and as `review` if its side or size disagrees with it, or its file is gone."""
    is_failed, gone = record["status"] == "failed", [_FILE_GONE] * bool(record.get("file_gone"))
    reason = "; ".join(filter(None, [record["own_reason"], *(() if is_failed else _disagreements(record, row)), *gone]))
    return record | {
        "manifest": row,
        "status": "failed" if is_failed else "review" if reason else "ok",
        "reason": reason,
    }
