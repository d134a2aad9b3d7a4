"""A pipeline's scores on a cohort, as the outcome of a run."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from facenet3d.data.cases import Case
from facenet3d.evaluation.outcome import Outcome
from facenet3d.evaluation.scores import Row
from facenet3d.evaluation.summary import summarise
from facenet3d.pipeline.pipeline import Pipeline

_MEANS = (
    *("ok", "found", "wrong_and_ok", "landmark_mm", "nose_and_lip_mm", "correspondence_mm", "surface_mm", "plane_deg"),
    *("pd_error_mm", "dp_error_mm", "type_right"),
)


def warmed_up(pipeline: Pipeline, cases: Iterable[Case]) -> Iterator[Case]:
    """The same cases. The first analysis in a process is slow, so one is done before the clock starts."""
    first = list(islice(cases := iter(cases), 1))
    pipeline(case.annotated for case in first)
    pipeline.clock.reset()
    return chain(first, cases)


def _measure_errors(row: Row) -> Row:
    return {
        f"{n}_error_mm": abs(row[f"value:{n}_mm"] - row[f"true:{n}_mm"]) for n in ("pd", "dp") if f"true:{n}_mm" in row
    }


def accuracy_outcome(rows: Sequence[Row], pipeline: Pipeline, data: str = "") -> Outcome:
    return Outcome(
        summarise(rows),
        [row | _measure_errors(row) for row in rows],
        _MEANS,
        {"severity_spearman": ("severity", "true_severity")},
        seconds_per_scan=pipeline.clock.seconds_per_scan,
        data=data,
    )
