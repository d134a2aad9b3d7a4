"""`evaluate.py`: runs the pipeline on scans with known truth, and writes the figures."""

import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from facenet3d.core.errors import ScanError, UsageError
from facenet3d.data.cases import Case, simulated_cases
from facenet3d.data.labelled_folder import LabelledFolder
from facenet3d.evaluation import invariance, nose_push
from facenet3d.evaluation.accuracy import accuracy_outcome, warmed_up
from facenet3d.evaluation.agreement import write_agreement
from facenet3d.evaluation.carved_clefts import carved_cases
from facenet3d.evaluation.damage import damaged_cases
from facenet3d.evaluation.outcome import Outcome
from facenet3d.evaluation.scores import Row, score_cases
from facenet3d.evaluation.settings import EvaluationSettings
from facenet3d.evaluation.thesis.catalogue import THESIS_STUDIES
from facenet3d.evaluation.thesis.output import write_study
from facenet3d.evaluation.thesis.study import Study
from facenet3d.evaluation.tracking import log_to_wandb
from facenet3d.formats.edited import write_report
from facenet3d.formats.tables import rows_bytes
from facenet3d.pipeline.pipeline import BROKE_DOWN, Pipeline
from facenet3d.settings.analysis import PIPELINE_KEYS
from facenet3d.settings.call import Call
from facenet3d.simulation.scans import SIMULATOR_VERSION


def _accuracy(
    settings: EvaluationSettings, pipeline: Pipeline, cases: Iterable[Case], rng: np.random.Generator
) -> Outcome:
    if settings.poses:
        cases = (case.turned(rng) for case in cases for _ in range(settings.poses))
    return accuracy_outcome(score_cases(pipeline, cases), pipeline)


def _carved(
    settings: EvaluationSettings, pipeline: Pipeline, cases: Iterable[Case], rng: np.random.Generator
) -> Outcome:
    return _accuracy(settings, pipeline, carved_cases(pipeline, cases, settings.clefts_per_scan, rng), rng)


def _pushed(
    settings: EvaluationSettings, pipeline: Pipeline, cases: Iterable[Case], rng: np.random.Generator
) -> Outcome:
    rows = [
        row
        for case in tqdm(cases, "pushing", unit="scan")
        for row in nose_push.push_rows(pipeline, case, settings.pushes_mm)
    ]
    return Outcome(nose_push.summarise_pushes(rows), rows, nose_push.MEANS)


def _reformed(
    settings: EvaluationSettings, pipeline: Pipeline, cases: Iterable[Case], rng: np.random.Generator
) -> Outcome:
    rows = [invariance.invariance_row(pipeline, case, rng) for case in tqdm(cases, "reforming", unit="scan")]
    return Outcome(invariance.summarise_invariance(rows), rows, invariance.MEANS)


@dataclass(frozen=True)
class _CohortStudy:
    run: Callable[[EvaluationSettings, Pipeline, Iterable[Case], np.random.Generator], Outcome]
    #: The settings that it goes by, beside those of the pipeline and of its scans.
    keys: tuple[str, ...] = ("folder", "poses")
    draw: Callable[..., Iterable[Case]] = simulated_cases
    with_agreement: bool = False


_STUDIES = {
    "accuracy": _CohortStudy(_accuracy),
    "agreement": _CohortStudy(_accuracy, with_agreement=True),
    "carved_clefts": _CohortStudy(_carved, ("folder", "poses", "clefts_per_scan", "seed")),
    "damaged": _CohortStudy(_accuracy, ("poses",), damaged_cases),
    "invariance": _CohortStudy(_reformed, ("folder", "seed")),
    "nose_push": _CohortStudy(_pushed, ("folder", "pushes_mm")),
}


def settings_of(call: Call) -> EvaluationSettings:
    settings = EvaluationSettings.of(call)
    used = {"study", "out", "wandb", *PIPELINE_KEYS, *(() if settings.folder else ("split", "scans", "seed", "ict"))}
    if thesis := THESIS_STUDIES.get(settings.study):
        used = used - set(thesis.fixed) | {*thesis.keys, "baselines"}
        if set(settings.baselines) - set(thesis.baselines):
            raise UsageError(f"the baselines of this experiment are a list of: {', '.join(thesis.baselines) or 'none'}")
    elif study := _STUDIES.get(settings.study):
        used |= {*study.keys, *(["seed"] * bool(settings.poses) if settings.folder else ["population"])}
        if not (settings.folder or settings.scans):
            raise UsageError("this experiment needs folder=DIR, with labelled scans")
    else:
        raise UsageError(f"study must be one of {', '.join([*_STUDIES, *THESIS_STUDIES])}")
    call.refuse_unused(
        used, f"the study {settings.study}" + " of a labelled folder" * bool(settings.folder and "folder" in used)
    )
    return settings


def _data(settings: EvaluationSettings) -> str:
    """What to call the cases beside the figures."""
    if settings.folder:
        return "a labelled folder"
    heads = "ICT-FaceKit's" if settings.ict else "the shipped"
    return f"simulated scans of {heads} heads ({settings.split} split, simulator version {SIMULATOR_VERSION})"


def _cohort_study(settings: EvaluationSettings, study: _CohortStudy) -> Outcome:
    pipeline, out = Pipeline.of(settings.analysis).checked(), settings.out
    folder = settings.folder and LabelledFolder(settings.folder, settings.analysis, pipeline.stages.reading.colour)
    cases = folder or study.draw(settings.simulated, settings.split, settings.seed, settings.scans)
    outcome = study.run(settings, pipeline, warmed_up(pipeline, cases), np.random.default_rng(settings.seed))
    rows: list[Row] = list(map(dict, outcome.rows))
    if rows and all(row.get("reason", "").startswith(BROKE_DOWN) for row in rows):
        raise ScanError(f"every scan failed: {rows[0]['reason']}")

    figures, left_out = dict(outcome.figures), folder.left_out if folder else {}
    notes = {row["scan"]: row["note"] for row in rows if "note" in row and folder}
    for name, note in notes.items():
        print(f"{name!r}: {note}", file=sys.stderr)
    if study.with_agreement:
        figures |= write_agreement(rows, out, left_out | notes)
    outcome = replace(outcome, figures=figures, seconds_per_scan=pipeline.clock.seconds_per_scan, data=_data(settings))
    report = {
        "study": settings.study,
        "data": outcome.data,
        "model_version": pipeline.bundle.version,
        "figures": figures,
    }
    report |= {"left_out": left_out, "seconds_per_scan": outcome.seconds_per_scan}  # type: ignore[dict-item]
    write_report(out, "evaluate", "scans.csv", rows_bytes(rows))
    write_report(out, "evaluate", "figures.json", json.dumps(report, indent=1).encode())
    print(f"Study {settings.study} of model {pipeline.bundle.version} on {outcome.data}", outcome.as_text(), sep="\n")
    print(f"These, and the figures of each landmark and measure, are in {out}")
    headlines = {name: value for name, value in figures.items() if ":" not in name}
    log_to_wandb(settings.study, out, settings.tracker, settings.call.tracked, headlines)
    return outcome


def run(settings: EvaluationSettings, in_sweep: bool) -> Outcome:
    if thesis := THESIS_STUDIES.get(settings.study):
        study = Study(settings)
        return write_study(study, thesis.make(study), _data(settings))
    return _cohort_study(settings, _STUDIES[settings.study])
