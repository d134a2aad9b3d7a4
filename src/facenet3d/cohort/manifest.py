"""The user's table of what is known about each scan, and the checks of a result against it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from facenet3d.cohort.records import COHORT_COLUMNS
from facenet3d.errors import UsageError
from facenet3d.formats.tables import read_table
from facenet3d.result import Result

_SIDES = {"l": "left", "r": "right", "b": "bilateral", "both": "bilateral"} | {
    side: side for side in ("left", "right", "bilateral", "none")
}
# The usual face width at each age, and the ratio beyond which a face cannot be of that age.
_AGES_DAYS, _WIDTHS_MM, _WIDEST_RATIO = (0, 120, 365, 2200, 6500), (57, 63, 70, 80, 91), 1.25


def _age_days(row: dict[str, str]) -> float | None:
    return float(row["age_days"].replace(",", ".")) if row.get("age_days") else None


def read_manifest(path: Path) -> dict[str, dict[str, str]]:
    """For each scan name, the other columns."""
    manifest: dict[str, dict[str, str]] = {}
    for row in read_table(path, ["scan"]):
        scan = row.pop("scan").replace("\\", "/")
        if taken := row.keys() & set(COHORT_COLUMNS):
            raise UsageError(f"{path}: rename the column {', '.join(sorted(taken))}; cohort.csv has one of that name")
        if scan in manifest:
            raise UsageError(f"{path} has two rows for the scan {scan!r}")
        if row.get("recorded_side") and row["recorded_side"].lower() not in _SIDES:
            raise UsageError(f"{path}: recorded_side of {scan!r} must be left, right, bilateral or none")
        try:
            _age_days(row)
        except ValueError:
            raise UsageError(f"{path}: age_days of {scan!r} is not a number: {row['age_days']!r}") from None
        manifest[scan] = row
    return manifest


def checked_against(result: Result, row: dict[str, str]) -> Result:
    """The result, as `review` if its side or size disagrees with the row."""
    if result.surfaces is None:
        return result
    concerns = []
    recorded, found = _SIDES.get(row.get("recorded_side", "").lower()), result.cleft_side or result.cleft_type
    if recorded and recorded != found:
        mirrored = "; the scan may be mirrored" if {recorded, found} == {"left", "right"} else ""
        concerns.append(f"the manifest records the cleft as {recorded}, but the scan's reads as {found}{mirrored}")
    if (age := _age_days(row)) is not None and result.mm_per_unit:
        ratio = result.surfaces.face_width / np.interp(age, _AGES_DAYS, _WIDTHS_MM)
        if max(ratio, 1 / ratio) > _WIDEST_RATIO:
            concerns.append(
                f"the face is too {'large' if ratio > 1 else 'small'} for the manifest's age of {age:g} days"
            )
    if not concerns:
        return result
    return replace(result, status="review", reason="; ".join(filter(None, [result.reason, *concerns])))
