"""A cohort's figures from its rows of scores."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import spearmanr

from facenet3d.evaluation.scores import Row
from facenet3d.simulation.clefts import COMPLETE

_MEANS = (
    *(
        "ok",
        "found",
        "landmark_mm",
        "added_landmark_mm",
        "missed_landmarks",
        "inside_uncertainty",
        "inside_interval",
    ),
    *(
        "plane_deg",
        "crop_whole",
        "crop_clean",
        "surface_mm",
        "unfolded",
        "correspondence_mm",
        "type_right",
        "side_right",
    ),
)


def values_of(rows: Sequence[Row], column: str) -> list[float]:
    return [row[column] for row in rows if row.get(column) is not None and not np.isnan(row[column])]


def mean_of(rows: Sequence[Row], column: str) -> float | None:
    return float(np.mean(values)) if (values := values_of(rows, column)) else None


def _spearman(rows: Sequence[Row]) -> float | None:
    pairs = [
        (row["severity"], row["true_severity"]) for row in rows if None not in (row["severity"], row["true_severity"])
    ]
    return float(spearmanr(pairs).statistic) if len({true for _, true in pairs}) > 2 else None


def summarise(rows: Sequence[Row]) -> dict[str, float]:
    """Means over scans; the mean of a yes or no is a share. What no row holds is left out."""
    clefts = [row for row in rows if row["true_type"] not in (None, "none")]
    figures = {name: mean_of(rows, name) for name in _MEANS}
    figures["complete_cleft_nose_and_lip_mm"] = mean_of(
        [r for r in clefts if (r["true_severity"] or 0) >= COMPLETE], "nose_and_lip_mm"
    )
    figures["severity_spearman"], figures["severity_spearman_clefts_only"] = (
        _spearman(rows),
        _spearman(clefts),
    )
    figures["median_landmark_mm"] = float(np.median(each)) if (each := values_of(rows, "landmark_mm")) else None
    details = dict.fromkeys(key for row in rows for key in row if key.startswith(("error:", "inside:")))
    figures |= {key: mean_of(rows, key) for key in details}
    counts = {"scans": len(rows), "wrong_and_ok": sum(row["wrong_and_ok"] for row in rows)}
    return counts | {name: value for name, value in figures.items() if value is not None}
