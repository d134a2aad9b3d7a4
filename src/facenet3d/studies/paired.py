"""Measures before and after surgery, and thesis tables 8.1 to 8.4."""

from collections.abc import Mapping, Sequence
from typing import Any

from scipy.stats import wilcoxon

from facenet3d.stages.measures.catalogue import MEASURES, Values
from facenet3d.studies.estimates import POSITIVE, Table, correlation_estimate, mean_estimate, pearson, subject_means

#: The size of each signed measure, which does not cancel between left and right clefts.
UNSIGNED = {f"abs_{name}": name for name, measure in MEASURES.items() if measure.signed}
_ASYMMETRY = {"rd_mm": "RD, mm", "ad_deg": "AD, °", "pd_mm": "PD, mm"}
_NOSE = {"abs_alpha_deg": "|alpha|, °", "abs_dp_mm": "|d_p|, mm", "beta_deg": "Beta, °"}
Row = Mapping[str, Any]


def changes(before: Values, after: Values) -> dict[str, float | None]:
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


def _columns(rows: Sequence[Row], name: str) -> list[list[float | None]]:
    return [[row[f"{name}_{when}"] for row in rows] for when in ("before", "after", "change")]


def paired_means(name: str, title: str, rows: Sequence[Row], measures: Mapping[str, str]) -> Table:
    """A subject with several pairs counts once, with their mean."""
    table, subjects = Table(name, title), [row["subject"] for row in rows]
    for measure, heading in measures.items():
        before, after, change = subject_means(*_columns(rows, measure), subjects=subjects)
        limits = MEASURES[measure].limits if measure in MEASURES else POSITIVE
        table.put(heading, "Before", mean_estimate(before, limits=limits))
        table.put(heading, "After", mean_estimate(after, limits=limits))
        table.put(heading, "Change", mean_estimate(change))
        p = float(wilcoxon(change).pvalue) if len(change) > 1 and change.any() else None
        table.put(heading, "Wilcoxon p", {"value": p, "n": len(change), "digits": 4})
    return table


def _correlations(name: str, title: str, rows: Sequence[Row], measures: Mapping[str, str]) -> Table:
    table, subjects = Table(name, title), [row["subject"] for row in rows]
    for measure, heading in measures.items():
        before, after, change, rank = subject_means(
            *_columns(rows, measure), [row["rank"] for row in rows], subjects=subjects
        )
        for when, column in (("Before", before), ("After", after), ("Improvement", -change)):
            table.put(heading, when, correlation_estimate(pearson, column, -rank))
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
