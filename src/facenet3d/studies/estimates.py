"""Figures with 95% intervals, and tables of them. The subject is the unit: `n` counts subjects, and not their scans."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats

from facenet3d.formats.tables import table_bytes

Estimate = dict[str, Any]  # value, low, high and n
Subjects = Sequence[str] | None  # None: each row is a subject of its own
#: For figures that cannot be negative, such as errors.
POSITIVE = (0.0, math.inf)
# With fewer subjects a percentile interval is too narrow, so there is none.
_FEWEST_FOR_BOOTSTRAP = 30
_PERMUTATIONS = 9999
COLUMNS = ("row", "column", "value", "low", "high", "n")


def spearman(a: np.ndarray, b: np.ndarray) -> float:
    return pearson(*(np.searchsorted(order := np.sort(x), x) + np.searchsorted(order, x, "right") for x in (a, b)))


def pearson(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.corrcoef(a, b)[0, 1]) if len(a) > 2 else np.nan


def kendall(a: np.ndarray, b: np.ndarray) -> float:
    return float(stats.kendalltau(a, b).statistic)


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _estimate(value: float, low: float, high: float, subjects: int) -> Estimate:
    return {"value": _finite(value), "low": _finite(low), "high": _finite(high), "n": subjects}


def _whole_rows(columns: Sequence[Any], subjects: Subjects) -> tuple[np.ndarray, np.ndarray]:
    """The columns without the rows that lack a value, and the number of each row's subject."""
    table = np.array(columns, float).reshape(len(columns), -1)
    whole = np.isfinite(table).all(0)
    names = np.array(range(len(whole)) if subjects is None else subjects)[whole]
    return table[:, whole], np.unique(names, return_inverse=True)[1]


def subject_means(*columns: Any, subjects: Subjects = None) -> list[np.ndarray]:
    """Each column's mean for each subject, over the rows that have all their values."""
    table, owner = _whole_rows(columns, subjects)
    return [np.bincount(owner, column) / np.bincount(owner) for column in table]


def mean_estimate(
    values: Any, subjects: Subjects = None, limits: tuple[float, float] = (-math.inf, math.inf)
) -> Estimate:
    """With Student's t interval, cut to the `limits` that the mean can have."""
    (means,) = subject_means(values, subjects=subjects)
    value, count = means.mean() if len(means) else np.nan, len(means)
    half = stats.t.ppf(0.975, count - 1) * stats.sem(means) if count > 1 and np.ptp(means) else np.nan
    low, high = np.clip([value - half, value + half], *limits)
    return _estimate(value, low, high, count)


def share_estimate(successes: Any, subjects: Subjects = None) -> Estimate:
    """With Clopper and Pearson's exact interval, widened to whole subjects where their scans disagree."""
    (shares,) = subject_means(successes, subjects=subjects)
    if not len(shares):
        return _estimate(np.nan, np.nan, np.nan, 0)
    fewer, more = (
        stats.binomtest(whole(shares.sum()), len(shares)).proportion_ci() for whole in (math.floor, math.ceil)
    )
    return _estimate(shares.mean(), fewer.low, more.high, len(shares))


def correlation_estimate(statistic: Callable[..., float], a: Any, b: Any, subjects: Subjects = None) -> Estimate:
    """Of `pearson`, `spearman` or `kendall`, with Fisher's z interval."""
    table, owner = _whole_rows((a, b), subjects)
    count = len(set(owner))
    if count < 3 or not np.ptp(table, axis=1).all():
        return _estimate(np.nan, np.nan, np.nan, count)
    value = statistic(*table)
    variance, lost = {pearson: (1, 3), spearman: (1 + value**2 / 2, 3), kendall: (0.437, 4)}[statistic]
    if count <= lost:
        return _estimate(value, np.nan, np.nan, count)
    # A few ranks agree perfectly by chance. That counts as half a swap short of perfect, which has a finite z.
    most = 1 - (1e-12 if statistic is pearson else 2 / (count * (count - 1)))
    low, high = np.tanh(
        stats.norm.interval(0.95, np.arctanh(np.clip(value, -most, most)), (variance / (count - lost)) ** 0.5)
    )
    return _estimate(value, min(low, value), max(high, value), count)


def bootstrap_estimate(statistic: Callable[[np.ndarray], float], count: int, resamples: int) -> Estimate:
    """A statistic of the subjects whose numbers it is given, with a percentile interval."""
    low = high = np.nan
    if count >= _FEWEST_FOR_BOOTSTRAP:
        draws = np.random.default_rng(0).integers(count, size=(resamples, count))
        low, high = np.nanquantile([statistic(draw) for draw in draws], [0.025, 0.975])
    return _estimate(statistic(np.arange(count)), low, high, count)


def friedman_p(scores: np.ndarray) -> float | None:
    """Friedman's test of blocks (N, k), with ties, by permutation. For two methods it is the sign test."""
    ranks = stats.rankdata(scores, axis=1)
    ranks = ranks[np.ptp(ranks, axis=1) > 0]
    if len(scores) < 2 or not len(ranks):
        return None
    if ranks.shape[1] == 2:
        return float(stats.binomtest(int((ranks[:, 0] == 1).sum()), len(ranks)).pvalue)
    # SciPy takes no single block, and a block of ties changes nothing.
    ranks = np.vstack([ranks, np.zeros_like(ranks[:1])]) if len(ranks) == 1 else ranks

    def statistic(*methods: np.ndarray, axis: int) -> np.ndarray:
        return np.square(np.sum(methods, axis)).sum(0)

    test = stats.permutation_test(
        ranks.T,
        statistic,
        permutation_type="samples",
        alternative="greater",
        n_resamples=_PERMUTATIONS,
        batch=500,
        random_state=0,
    )
    return float(test.pvalue)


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
