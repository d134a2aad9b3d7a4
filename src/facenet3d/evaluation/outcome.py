"""What a run of `evaluate` or `train` has found, in the form that a sweep compares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from facenet3d.evaluation.summary import mean_of
from facenet3d.studies.estimates import Estimate

_OF_THE_SCAN = ("mesh_digest", "subject")


@dataclass(frozen=True)
class Outcome:
    figures: Mapping[str, float] = field(default_factory=dict)
    #: For each scan: its `mesh_digest`, its `subject`, and its values.
    rows: Sequence[Mapping[str, Any]] = ()
    #: The columns of `rows` whose means are compared, and the pairs of columns whose rank correlation is.
    means: Sequence[str] = ()
    correlations: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    #: Figures that come with their interval, and without the values behind them.
    estimates: Mapping[str, Estimate] = field(default_factory=dict)
    seconds_per_scan: float | None = None
    #: What to call the scans.
    data: str = ""

    @classmethod
    def of_means(
        cls, rows: Sequence[dict[str, Any]], more: Mapping[str, float] | None = None, seconds: float | None = None
    ) -> "Outcome":
        columns = list(dict.fromkeys(column for row in rows for column in row if column not in _OF_THE_SCAN))
        figures = {column: mean for column in columns if (mean := mean_of(rows, column)) is not None}
        estimates = {name: {"value": value} for name, value in (more or {}).items() if value == value}
        return cls(figures | dict(more or {}), rows, columns, estimates=estimates, seconds_per_scan=seconds)

    def __or__(self, later: "Outcome") -> "Outcome":
        return Outcome(
            {**self.figures, **later.figures},
            [*self.rows, *later.rows],
            [*self.means, *later.means],
            {**self.correlations, **later.correlations},
            {**self.estimates, **later.estimates},
            later.seconds_per_scan or self.seconds_per_scan,
            later.data or self.data,
        )

    def as_text(self) -> str:
        """Without the figures of each landmark and measure."""
        return "\n".join(f"  {name:44}{value:8.4g}" for name, value in self.figures.items() if ":" not in name)
