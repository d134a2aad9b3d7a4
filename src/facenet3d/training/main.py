"""`train.py`: trains the chosen parts of a bundle and takes the others from the bundle it starts from."""

import hashlib
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from facenet3d.devices import choose_device
from facenet3d.errors import UsageError
from facenet3d.evaluation.cases import simulated_cases
from facenet3d.evaluation.scores import score_cases
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.tables import table_bytes
from facenet3d.models import bundle
from facenet3d.models.finder import FaceFinder
from facenet3d.models.landmarker import Landmarker
from facenet3d.models.ranknet import RankNet
from facenet3d.pipeline import Pipeline
from facenet3d.simulation.subjects import Population
from facenet3d.training import finetuning
from facenet3d.training.calibration import recalibrated
from facenet3d.training.examples import network_example
from facenet3d.training.finder_lesson import FinderLesson
from facenet3d.training.landmark_lesson import LandmarkLesson
from facenet3d.training.loop import Batch, Lesson, Schedule, fit
from facenet3d.training.ranker_lesson import RankerLesson, joined, ranking_example
from facenet3d.training.shards import Example, Shards
from facenet3d.training.template_modes import learn_template
from facenet3d.training.tracking import tracked_run

#: In the order in which each needs the ones before it.
PARTS = ("finder", "landmarker", "template", "ranker", "calibration", "finetune")


class _Run:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings, self.seed, self.out = settings, settings["seed"], Path(settings["out"])
        self.model, self.device = self.out / "model", choose_device(settings["device"])
        self.start = Path(settings["model"]) if settings["model"] else bundle.SHIPPED
        if self.start.resolve() == self.model.resolve():
            raise UsageError(
                f"training would overwrite the bundle that it starts from, {self.start}: name another `out`"
            )

    def _pipeline(self, model: Path) -> Pipeline:
        return Pipeline.load(model=model, device=self.device, units=self.settings["units"])

    def _population(self, part: str) -> Population:
        return Population.of(self.settings[part]["data"]["population"], self.settings["ict"])

    def _examples(
        self, part: str, kind: str = "views", example: Example = network_example
    ) -> tuple[list[Batch], list[Batch]]:
        """The training and the validation shards."""
        data = self.settings[part]["data"]
        shards = Shards(
            Path(self.settings["cache"]), kind, example, self._population(part), "train", self.seed, data["scans"]
        )
        cohorts = [shards]
        if "unusual" in data:
            unusual = Population.of(data["unusual"], self.settings["ict"])
            cohorts.append(replace(shards, population=unusual, seed=self.seed + 1, scans=data["unusual_scans"]))
        validation = replace(shards, split="validation", scans=data["validation_scans"])
        # CUDA does not survive a fork, and the ranker's examples run the pipeline.
        workers = 0 if example is not network_example else self.settings["workers"]
        return [shard for cohort in cohorts for shard in cohort.load(workers)], validation.load(workers)

    def _fit(self, part: str, network: nn.Module, lesson: Lesson, inputs: str = "") -> None:
        settings = self.settings[part]
        with tracked_run(part, self.out, self.settings["wandb"], settings) as logger:
            fit(
                network,
                lesson,
                Schedule(**settings["schedule"]),
                folder=self.out / part,
                logger=logger,
                device=self.device,
                seed=self.seed,
                workers=self.settings["workers"],
                data_recipe=repr((settings["data"], settings["warm_start"], bool(self.settings["ict"]))) + inputs,
            )

    def _network(self, part: str, network: nn.Module, lesson: Lesson) -> None:
        self._fit(
            part,
            bundle.load_network(self.start, part, network) if self.settings[part]["warm_start"] else network,
            lesson,
        )
        bundle.save_part(self.model, part, network.state_dict())

    def finder(self) -> None:
        self._network("finder", FaceFinder(), FinderLesson(*self._examples("finder")))

    def landmarker(self) -> None:
        self._network("landmarker", Landmarker(), LandmarkLesson(*self._examples("landmarker")))

    def template(self) -> None:
        bundle.save_part(
            self.model, "template", learn_template(seed=self.seed, **self.settings["template"]).state_dict()
        )

    def ranker(self) -> None:
        network, pipeline = RankNet(), self._pipeline(self.model)
        kind = "ranking-" + bundle.digest(self.model, ("finder", "landmarker", "template"))
        lesson = RankerLesson(*map(joined, self._examples("ranker", kind, partial(ranking_example, pipeline))))
        lesson.scale_features(network)
        self._fit("ranker", network, lesson, kind)
        lesson.freeze_reference(network)
        bundle.save_part(self.model, "ranker", network.state_dict())

    def calibration(self) -> None:
        pipeline = self._pipeline(self.model)
        cases = simulated_cases(
            self._population("calibration"),
            "calibration",
            self.seed,
            self.settings["calibration"]["data"]["scans"],
        )
        facts = pipeline.bundle.facts
        bundle.save_facts(
            self.model,
            replace(facts, calibration=recalibrated(facts.calibration, score_cases(pipeline, cases))),
        )

    def finetune(self) -> None:
        if not self.settings["folder"]:
            raise UsageError("fine-tuning needs folder=DIR, a folder of scans with landmark files")
        rng, manifest = np.random.default_rng(self.seed), self.settings["manifest"]
        held_out = self.settings["finetune"]["held_out"]
        cases, tests = finetuning.split_by_subject(
            Path(self.settings["folder"]), manifest and Path(manifest), held_out, rng
        )
        start = self._pipeline(self.start)
        before, scans = (
            finetuning.analysed(start, tests),
            finetuning.analysed(finetuning.without_definitions(start), cases),
        )
        if not (before and scans):
            raise UsageError("too few of the labelled scans could be analysed")

        site = finetuning.site_examples(rng, scans, finetuning.fit_definitions(scans))
        # Validation, with its pictures for wandb, stays on simulated scans.
        replay, validation = self._examples("finetune")
        network = bundle.load_network(self.start, "landmarker", Landmarker())
        labels = hashlib.sha256(repr([(case.name, case.truth.landmarks) for case in cases]).encode()).hexdigest()
        self._fit(
            "finetune",
            network,
            LandmarkLesson([site] * len(replay) + replay, validation),
            start.bundle.version + labels,
        )
        bundle.copy_bundle(self.start, self.model, replace=True)
        bundle.save_part(self.model, "landmarker", network.state_dict())

        tuned = finetuning.without_definitions(self._pipeline(self.model))
        definitions = start.bundle.facts.definitions | finetuning.fit_definitions(finetuning.analysed(tuned, cases))
        facts = replace(start.bundle.facts, definitions=definitions)
        bundle.save_facts(self.model, facts)
        tuned = self._pipeline(self.model)
        bundle.save_facts(
            self.model, replace(facts, calibration=recalibrated(facts.calibration, score_cases(tuned, tests)))
        )

        table = finetuning.error_table(before, finetuning.analysed(tuned, tests))
        write_atomically(self.out / "errors.csv", table_bytes(list(table[0]), table))
        print(f"On {len(tests)} held-out scans, after learning from {len(scans)}:")
        print(*(f"{column:>16}" for column in table[0]))
        for row in table:
            print(*(f"{cell:16.2f}" if isinstance(cell, float) else f"{cell or '':>16}" for cell in row.values()))


def train(settings: dict[str, Any]) -> None:
    if set(settings["parts"]) - set(PARTS):
        raise UsageError(f"parts must be among {', '.join(PARTS)}")
    run = _Run(settings)
    bundle.copy_bundle(run.start, run.model, replace=False)
    for part in (part for part in PARTS if part in settings["parts"]):
        torch.manual_seed(run.seed)
        getattr(run, part)()
    print(f"Use the bundle with model={run.model}")
