"""Measures before and after surgery, and thesis tables 8.1 to 8.4."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import wilcoxon

from facenet3d.studies.estimates import Table, estimate, pearson

#: Signed changes cancel between left and right clefts.
UNSIGNED = {"abs_dp_mm": "dp_mm", "abs_alpha_deg": "alpha_deg"}
_ASYMMETRY = {"rd_mm": "RD, mm", "ad_deg": "AD, °", "pd_mm": "PD, mm"}
_NOSE = {"abs_alpha_deg": "|alpha|, °", "abs_dp_mm": "|d_p|, mm", "beta_deg": "Beta, °"}
Row = Mapping[str, Any]


def changes(before: Mapping[str, float | None], after: Mapping[str, float | None]) -> dict[str, float | None]:
    """`<measure>_before`, `_after` and `_change`, which is after minus before."""
    row: dict[str, float | None] = {}
    for name in (*before, *UNSIGNED):
        old, new = (each[UNSIGNED.get(name, name)] for each in (before, after))
        if name in UNSIGNED:
            old, new = (None if value is None else abs(value) for value in (old, new))
        row |= {
            f"{name}_before": old,
            f"{name}_after": new,
            f"{name}_change": None if old is None or new is None else round(new - old, 6),
        }
    return row


def _paired(rows: Sequence[Row], name: str) -> np.ndarray:
    """Before, after and change of the pairs that have all three; NaN for the others."""
    values = np.array(
        [[row[f"{name}_{when}"] for when in ("before", "after", "change")] for row in rows], float
    ).reshape(-1, 3)
    return np.where(np.isfinite(values).all(1), values.T, np.nan)


def paired_means(name: str, title: str, rows: Sequence[Row], measures: Mapping[str, str]) -> Table:
    table, subjects = Table(name, title), [row["subject"] for row in rows]
    for measure, heading in measures.items():
        values = _paired(rows, measure)
        for when, column in zip(("Before", "After", "Change"), values, strict=True):
            table.put(heading, when, estimate(np.mean, column, subjects=subjects))
        # A subject with several pairs counts once.
        own = [values[2][np.isfinite(values[2]) & (np.array(subjects) == each)] for each in dict.fromkeys(subjects)]
        means = [each.mean() for each in own if len(each)]
        table.put(
            heading, "Wilcoxon p", {"value": float(wilcoxon(means).pvalue) if np.any(means) else None, "digits": 4}
        )
    return table


def _correlations(name: str, title: str, rows: Sequence[Row], measures: Mapping[str, str]) -> Table:
    table, severity = Table(name, title), -np.array([row["rank"] for row in rows], float)
    for measure, heading in measures.items():
        before, after, change = _paired(rows, measure)
        for when, column in (("Before", before), ("After", after), ("Improvement", -change)):
            table.put(heading, when, estimate(pearson, column, severity, subjects=[row["subject"] for row in rows]))
    return table


def surgery_tables(rows: Sequence[Row]) -> list[Table]:
    """`rows` have `subject`, `rank` (1 is the most severe before surgery, or None) and the `changes`."""
    with_rank = "Pearson correlation with the order of severity before surgery"
    tables = [
        paired_means("table_8_1", "Table 8.1: asymmetry before and after surgery", rows, _ASYMMETRY),
        _correlations("table_8_2", f"Table 8.2: {with_rank}", rows, _ASYMMETRY),
        paired_means("table_8_3", "Table 8.3: nose deformity before and after surgery", rows, _NOSE),
        _correlations("table_8_4", f"Table 8.4: {with_rank}", rows, _NOSE),
    ]
    return tables if any(row["rank"] is not None for row in rows) else tables[::2]
