"""Agreement of the automatic measures with those from a site's manual landmarks."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from facenet3d.core.errors import UsageError
from facenet3d.evaluation.scores import Row
from facenet3d.formats.edited import write_report
from facenet3d.formats.tables import table_bytes
from facenet3d.report.pages import agreement_page
from facenet3d.stages.measures.catalogue import MEASURES

_FEWEST_SCANS = 3


def intraclass_correlation(ratings: np.ndarray) -> tuple[float, float, float]:
    """ICC(2,1), absolute agreement of single ratings (subjects, raters), with its 95% interval.

    After McGraw and Wong 1996, table 7.
    """
    n, k = ratings.shape
    subjects, raters = k * ratings.mean(1).var(ddof=1), n * ratings.mean(0).var(ddof=1)
    residuals = ratings - ratings.mean(1, keepdims=True) - ratings.mean(0) + ratings.mean()
    error = np.square(residuals).sum() / ((n - 1) * (k - 1))
    with np.errstate(divide="ignore", invalid="ignore"):  # A constant measure has no ICC.
        icc = (subjects - error) / (subjects + (k - 1) * error + k * (raters - error) / n)
        a = k * icc / (n * (1 - icc))
        b = 1 + a * (n - 1)
        freedom = (a * raters + b * error) ** 2 / ((a * raters) ** 2 / (k - 1) + (b * error) ** 2 / ((n - 1) * (k - 1)))
        low, high = stats.f.ppf(0.975, n - 1, freedom), 1 / stats.f.ppf(0.975, freedom, n - 1)
        rest = k * raters + (k * n - k - n) * error
        low, high = (n * (subjects - f * error) / (f * rest + n * subjects) for f in (low, high))
    icc, low, high = np.clip([icc, low, high], -1, 1).tolist()
    return icc, low, high


@dataclass(frozen=True)
class Agreement:
    """Differences are automatic less manual; 95% of new ones are expected between the limits."""

    measure: str
    scans: int
    icc: float
    icc_low: float
    icc_high: float
    bias: float
    lower_limit: float
    upper_limit: float

    @classmethod
    def of(cls, measure: str, pairs: np.ndarray, subjects: int) -> "Agreement":
        """The limits are Student's prediction interval, which is wider than 1.96 deviations for few subjects."""
        differences = pairs[:, 0] - pairs[:, 1]
        bias, deviation = float(differences.mean()), differences.std(ddof=1)
        reach = float(stats.t.ppf(0.975, subjects - 1) * deviation * (1 + 1 / subjects) ** 0.5)
        icc, low, high = intraclass_correlation(pairs) if subjects >= _FEWEST_SCANS else (np.nan,) * 3
        return cls(measure, len(pairs), icc, low, high, bias, bias - reach, bias + reach)


def _bland_altman(agreement: Agreement, pairs: np.ndarray, path: Path) -> None:
    figure = Figure((4.4, 3.2))
    axes = figure.add_axes((0.17, 0.16, 0.79, 0.74))
    axes.plot(pairs.mean(1), pairs[:, 0] - pairs[:, 1], "o", markersize=4, alpha=0.7)
    for level, style in ((agreement.bias, "-"), (agreement.lower_limit, "--"), (agreement.upper_limit, "--")):
        axes.axhline(level, color="0.3", linestyle=style, linewidth=1)
    axes.set(title=agreement.measure, xlabel="Mean of both", ylabel="Automatic less manual")
    figure.savefig(path, dpi=100)


def write_agreement(rows: Sequence[Row], out: Path, left_out: dict[str, str]) -> dict[str, float]:
    """Writes `agreement.csv`, a plot for each measure and `agreement.html`, and gives each ICC."""
    found = []
    (out / "bland_altman").mkdir(parents=True, exist_ok=True)
    for name in MEASURES:
        own = [row for row in rows if f"true:{name}" in row]
        if MEASURES[name].uses_cleft_type:  # Where neither sees a cleft, 0 against 0 is no measurement.
            own = [row for row in own if row[f"value:{name}"] or row[f"true:{name}"]]
        pairs = np.array([(row[f"value:{name}"], row[f"true:{name}"]) for row in own])
        if len(pairs) >= _FEWEST_SCANS:
            found.append(Agreement.of(name, pairs, len({row["subject"] for row in own})))
            _bland_altman(found[-1], pairs, out / "bland_altman" / f"{name}.png")
    if not found:
        raise UsageError(f"no measure has its landmarks labelled on {_FEWEST_SCANS} or more scans")
    table = [{key: None if value != value else value for key, value in asdict(each).items()} for each in found]
    write_report(out, "evaluate", "agreement.csv", table_bytes(list(table[0]), table))
    write_report(out, "evaluate", "agreement.html", agreement_page(table, [row["status"] for row in rows], left_out))
    return {f"icc:{each.measure}": each.icc for each in found if np.isfinite(each.icc)}
