"""Figures with bootstrap intervals over subjects, and tables of them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats

from facenet3d.formats.tables import table_bytes

COLUMNS = ("row", "column", "value", "low", "high", "n")


def spearman(a: np.ndarray, b: np.ndarray) -> float:
    return pearson(*(np.searchsorted(order := np.sort(x), x) + np.searchsorted(order, x, "right") for x in (a, b)))


def pearson(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.corrcoef(a, b)[0, 1]) if len(a) > 2 else np.nan


def kendall(a: np.ndarray, b: np.ndarray) -> float:
    return float(stats.kendalltau(a, b).statistic)


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def estimate(
    statistic: Callable[..., Any], *columns: Any, subjects: Sequence[str] | None = None, resamples: int = 1000
) -> dict[str, Any]:
    """The statistic of the rows that have all their values, and its 95% percentile interval."""
    table = np.array(columns, float).reshape(len(columns), -1)
    whole = np.isfinite(table).all(0)
    table, names = table[:, whole], np.array(range(len(whole)) if subjects is None else subjects)[whole]
    groups = [np.flatnonzero(names == name) for name in np.unique(names)]
    value = low = high = np.nan
    with warnings.catch_warnings(action="ignore"):  # A resample may be constant.
        if groups:
            value = statistic(*table)
        if len(groups) > 2:
            draws = np.random.default_rng(0).integers(len(groups), size=(resamples, len(groups)))
            rows = draws if len(groups) == len(names) else (np.concatenate([groups[k] for k in draw]) for draw in draws)
            low, high = np.nanquantile([statistic(*table[:, each]) for each in rows], [0.025, 0.975])
    return {"value": _finite(value), "low": _finite(low), "high": _finite(high), "n": int(whole.sum())}


@dataclass(frozen=True)
class Table:
    """Its cells are rows of `row`, `column`, `value`, and for most `low`, `high` and `n`."""

    name: str
    title: str
    digits: int = 2
    #: Whether a chart may draw all columns on one axis.
    one_unit: bool = True
    cells: list[dict[str, Any]] = field(default_factory=list)

    def put(self, row: str, column: str, figure: dict[str, Any] | float) -> None:
        self.cells.append(
            {"row": row, "column": column} | (figure if isinstance(figure, dict) else {"value": _finite(figure)})
        )

    def _text(self, cell: dict[str, Any]) -> str:
        if "digits" in cell and 0 < (cell["value"] or 0) < (least := 10 ** -cell["digits"]):
            return f"under {least:.{cell['digits']}f}"
        value, low, high = (
            None if cell.get(key) is None else f"{cell[key]:z.{cell.get('digits', self.digits)}f}"
            for key in ("value", "low", "high")
        )
        return (value or "") + (f" ({low} to {high})" if low and value else "")

    def grid(self) -> list[list[str]]:
        """As text, with the headings in the first row and column."""
        rows, columns = (list(dict.fromkeys(cell[key] for cell in self.cells)) for key in ("row", "column"))
        texts = {(cell["row"], cell["column"]): self._text(cell) for cell in self.cells}
        return [["", *columns], *([row, *(texts.get((row, column), "") for column in columns)] for row in rows)]

    def csv(self) -> bytes:
        return table_bytes(COLUMNS, self.cells)

    def markdown(self) -> str:
        header, *rows = ([cell.replace("|", "\\|") for cell in row] for row in self.grid())
        return "\n".join(
            [
                f"**{self.title}**",
                "",
                *("| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows)),
            ]
        )
