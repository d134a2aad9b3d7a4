"""Training the parts of the default pipeline."""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from facenet3d.errors import UsageError
from facenet3d.evaluation.cases import simulated_cases
from facenet3d.evaluation.scores import score_cases
from facenet3d.formats.edited import write_report
from facenet3d.formats.tables import rows_bytes
from facenet3d.models import bundle
from facenet3d.models.finder import FaceFinder
from facenet3d.models.landmarker import Landmarker
from facenet3d.models.ranknet import MonotoneRankNet
from facenet3d.settings import Method
from facenet3d.simulation.shards import joined
from facenet3d.training import finetuning
from facenet3d.training.calibration import recalibrated
from facenet3d.training.finder_lesson import FinderLesson
from facenet3d.training.landmark_lesson import LandmarkLesson
from facenet3d.training.loop import Batch
from facenet3d.training.ranker_lesson import RankerLesson, ranking_example
from facenet3d.training.run import Run
from facenet3d.training.template_modes import learn_template


def finder(run: Run) -> None:
    run.fit_part("finder", FaceFinder(), FinderLesson(*run.examples("finder")))


def landmarker(run: Run) -> None:
    run.fit_part("landmarker", Landmarker(), LandmarkLesson(*run.examples("landmarker")))


def template(run: Run) -> None:
    bundle.save_part(run.model, "template", learn_template(seed=run.seed, **run.settings["template"]).state_dict())


def ranking_examples(run: Run, part: str, method: Method) -> tuple[Batch, Batch, str]:
    """Training and validation features as `method` finds them, and a name for what they depend on."""
    method = replace(method, ranker=Method().ranker)
    parts = ("finder", "landmarker", "template", *method.parts)
    kind = "features-" + bundle.digest(run.model, parts, repr(method).encode())
    training, validation = map(
        joined, run.examples(part, kind, partial(ranking_example, run.pipeline(run.model, method)))
    )
    return training, validation, kind


def monotone_ranker(run: Run) -> None:
    network, (training, validation, kind) = MonotoneRankNet(), ranking_examples(run, "ranker", run.analysis.method)
    network.prepare(training["features"])
    run.fit("ranker", network, RankerLesson(training, validation), kind)
    network.freeze_reference(training["features"])
    bundle.save_part(run.model, "ranker", network.state_dict())
    pipeline = run.pipeline(run.model, Method())
    bundle.save_facts(run.model, replace(pipeline.bundle.facts, severity_source="simulated"))


def calibration(run: Run) -> None:
    pipeline = run.pipeline(run.model, Method())
    cases = simulated_cases(
        run.population("calibration"), "calibration", run.seed, run.settings["calibration"]["data"]["scans"]
    )
    facts = pipeline.bundle.facts
    bundle.save_facts(
        run.model, replace(facts, calibration=recalibrated(facts.calibration, score_cases(pipeline, cases)))
    )


def finetune(run: Run) -> None:
    folder, results, manifest = (
        run.settings[key] and Path(run.settings[key]) for key in ("folder", "results", "manifest")
    )
    if not (folder or results):
        raise UsageError(
            "fine-tuning needs folder=DIR, with scans and landmark files, or results=DIR, with corrections"
        )
    rng, start = np.random.default_rng(run.seed), run.pipeline(run.start, Method())
    labelled = finetuning.labelled_cases(folder, results)
    cases, tests = finetuning.split_by_subject(labelled, manifest, run.settings["finetune"]["held_out"], rng)
    before, scans = finetuning.analysed(start, tests), finetuning.analysed(finetuning.without_definitions(start), cases)
    if not (before and scans):
        raise UsageError("too few of the labelled scans could be analysed")
    site = finetuning.site_examples(rng, scans, finetuning.fit_definitions(scans))

    # Validation, with its pictures for wandb, stays on simulated scans.
    replay, validation = run.examples("finetune")
    network = bundle.load_network(run.start, "landmarker", Landmarker())
    # Other labels make another run, with a checkpoint of its own.
    inputs = repr((start.bundle.version, [(case.name, case.truth.landmarks) for case in cases]))
    name = f"finetune-{hashlib.sha256(inputs.encode()).hexdigest()[:8]}"
    run.fit("finetune", network, LandmarkLesson([site] * len(replay) + replay, validation), name=name)
    bundle.save_part(run.model, "landmarker", network.state_dict())

    tuned = finetuning.without_definitions(run.pipeline(run.model, Method()))
    definitions = start.bundle.facts.definitions | finetuning.fit_definitions(finetuning.analysed(tuned, cases))
    facts = replace(bundle.load_facts(run.model), definitions=definitions, calibration=start.bundle.facts.calibration)
    bundle.save_facts(run.model, facts)
    tuned = run.pipeline(run.model, Method())
    bundle.save_facts(run.model, replace(facts, calibration=recalibrated(facts.calibration, score_cases(tuned, tests))))

    table = finetuning.error_table(before, finetuning.analysed(tuned, tests))
    write_report(run.out, "train", "errors.csv", rows_bytes(table))
    print(f"On {len(tests)} held-out scans, after learning from {len(scans)}:")
    print(*(f"{column:>16}" for column in table[0]))
    for row in table:
        print(*(f"{cell:16.2f}" if isinstance(cell, float) else f"{cell or '':>16}" for cell in row.values()))
