"""A sweep's table: a row a run, with intervals and with paired differences from the first run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from facenet3d.evaluation.outcome import Outcome
from facenet3d.evaluation.tracking import Tracker, log_to_wandb
from facenet3d.experiments.runs import WITHHELD
from facenet3d.formats.edited import write_report
from facenet3d.formats.tables import rows_bytes
from facenet3d.report.pages import render
from facenet3d.studies import estimates
from facenet3d.studies.estimates import Estimate

_RESAMPLES = 1000
_TITLES = {
    "ok": "Share ok",
    "found": "Share with a result",
    "wrong_and_ok": "Share wrong and ok",
    "landmark_mm": "Landmark error, mm",
    "nose_and_lip_mm": "Nose and lip landmark error, mm",
    "correspondence_mm": "Correspondence error, mm",
    "surface_mm": "Template to scan, mm",
    "plane_deg": "Plane error, °",
    "pd_error_mm": "Error of PD, mm",
    "dp_error_mm": "Error of the tip's deviation, mm",
    "type_right": "Share with the right cleft type",
    "severity_spearman": "Severity against the true order, Spearman",
}


@dataclass(frozen=True)
class SweepRun:
    number: int
    #: Its values of the settings that are swept.
    label: dict[str, str]
    outcome: Outcome | None = None
    #: Why it failed, and whether that was a wrong setting.
    reason: str = ""
    is_refused: bool = False


def _by_scan(outcome: Outcome, *columns: str) -> dict[str, tuple[Any, ...]]:
    """The subject and the values of each scan that has them all."""
    rows = (row for row in outcome.rows if all(row.get(c) is not None and np.isfinite(row[c]) for c in columns))
    return {row["mesh_digest"]: (row["subject"], *(row[c] for c in columns)) for row in rows}


def _mean(own: dict[str, tuple], first: dict[str, tuple]) -> tuple[Estimate, Estimate]:
    subjects, values = zip(*own.values(), strict=True)
    is_share = all(isinstance(value, bool | np.bool_) for value in values)
    limits = estimates.POSITIVE if min(values) >= 0 else (-np.inf, np.inf)
    estimate = (
        estimates.share_estimate(values, subjects) if is_share else estimates.mean_estimate(values, subjects, limits)
    )
    pairs = [(own[scan][0], float(own[scan][1]) - float(first[scan][1])) for scan in own if scan in first]
    return estimate, estimates.mean_estimate([d for _, d in pairs], [s for s, _ in pairs]) if pairs else {}


def _correlation(own: dict[str, tuple], first: dict[str, tuple]) -> tuple[Estimate, Estimate]:
    subjects, found, true = zip(*own.values(), strict=True)
    estimate, by_subject = estimates.correlation_estimate(estimates.spearman, found, true, subjects), defaultdict(list)
    for scan in (scan for scan in own if scan in first):
        by_subject[own[scan][0]].append((*own[scan][1:], *first[scan][1:]))
    groups = [np.array(each) for each in by_subject.values()]

    def difference(chosen: np.ndarray) -> float:
        table = np.concatenate([groups[k] for k in chosen]).T
        return (
            estimates.spearman(*table[:2]) - estimates.spearman(*table[2:]) if np.ptp(table, axis=1).all() else np.nan
        )

    return estimate, estimates.bootstrap_estimate(difference, len(groups), _RESAMPLES) if groups else {}


def _figures(outcome: Outcome, first: Outcome | None) -> Iterator[tuple[str, Estimate, Estimate]]:
    """Each with its difference from the `first` run's, on the scans that have it in both."""
    compared = [(name, _mean, (name,)) for name in outcome.means]
    for name, compare, columns in [
        *compared,
        *((name, _correlation, pair) for name, pair in outcome.correlations.items()),
    ]:
        if own := _by_scan(outcome, *columns):
            yield name, *compare(own, _by_scan(first, *columns) if first else {})
    yield from ((name, estimate, {}) for name, estimate in outcome.estimates.items())


def _cells(name: str, estimate: Estimate) -> dict[str, Any]:
    endings = {"value": "", "low": "_low", "high": "_high", "n": "_n"}
    return {name + ending: estimate.get(key) for key, ending in endings.items()}


def write_summary(out: Path, command: str, runs: Sequence[SweepRun]) -> list[dict[str, Any]]:
    """Writes `summary.csv` and `summary.html`. The first run is the first that did not fail."""
    first = next((run for run in runs if run.outcome), None)
    swept, rows, names = list(dict.fromkeys(key for run in runs for key in run.label)), [], dict[str, None]()
    for run in runs:
        row: dict[str, Any] = {"run": run.number, **{key: run.label.get(key) for key in swept}}
        row |= {
            "status": "done" if run.outcome else "failed",
            "reason": run.reason,
            "data": run.outcome and run.outcome.data,
        }
        row["seconds_per_scan"] = run.outcome and run.outcome.seconds_per_scan
        against = first.outcome if first and run is not first else None
        for name, estimate, difference in _figures(run.outcome or Outcome(), against):
            if estimate["value"] is not None:
                names[name] = None
                row |= _cells(name, estimate) | _cells(f"{name}_difference", difference)
        rows.append(row)
    write_report(out, command, "summary.csv", rows_bytes(rows))
    titles = {name: _TITLES.get(name, name.replace("_", " ")) for name in names}
    data = list(dict.fromkeys(row["data"] for row in rows if row["data"]))
    page = render(
        "sweep.html", command=command, rows=rows, swept=swept, titles=titles, first=first and first.number, data=data
    )
    write_report(out, command, "summary.html", page)
    return rows


def log_summary(
    out: Path,
    tracker: Tracker,
    rows: Sequence[Mapping[str, Any]],
    tracked: Mapping[int, Mapping[str, Any]],
    runs: Sequence[SweepRun],
) -> None:
    """A swept value goes there only as `tracked` has it for each run. A reason may hold a path or a name, and stays."""
    public = [
        {key: value for key, value in row.items() if key != "reason"}
        | {key: tracked.get(row["run"], {}).get(key, WITHHELD) for key in runs[row["run"]].label}
        for row in rows
    ]
    log_to_wandb("summary", out, tracker, {}, {}, {"summary": public})
