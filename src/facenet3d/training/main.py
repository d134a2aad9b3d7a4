"""`train.py`: trains the chosen parts of a bundle and takes the others from the bundle it starts from."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from facenet3d.devices import choose_device
from facenet3d.errors import UsageError
from facenet3d.models import bundle
from facenet3d.models.finder import FaceFinder
from facenet3d.models.landmarker import Landmarker
from facenet3d.simulation.subjects import Population
from facenet3d.training.examples import network_example
from facenet3d.training.finder_lesson import FinderLesson
from facenet3d.training.landmark_lesson import LandmarkLesson
from facenet3d.training.loop import Batch, Lesson, Schedule, fit
from facenet3d.training.shards import Example, Shards
from facenet3d.training.template_modes import learn_template
from facenet3d.training.tracking import tracked_run


class _Run:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings, self.out = settings, Path(settings["out"])
        self.model, self.device = self.out / "model", choose_device(settings["device"])
        self.start = Path(settings["model"]) if settings["model"] else bundle.SHIPPED

    def examples(self, part: str, kind: str, example: Example) -> tuple[list[Batch], list[Batch]]:
        """The training and the validation shards."""
        data = self.settings[part]["data"]
        population = Population.of(data["population"], self.settings["ict"])
        shards = Shards(
            Path(self.settings["cache"]),
            kind,
            example,
            population,
            "train",
            self.settings["seed"],
            data["scans"],
        )
        validation = replace(shards, split="validation", scans=data["validation_scans"])
        return shards.load(self.settings["workers"]), validation.load(self.settings["workers"])

    def fit(self, part: str, network: nn.Module, lesson: Lesson) -> None:
        settings = self.settings[part]
        if settings["warm_start"]:
            bundle.load_network(self.start, part, network)
        with tracked_run(part, self.out, self.settings["wandb"], settings) as logger:
            fit(
                network,
                lesson,
                Schedule(**settings["schedule"]),
                folder=self.out / part,
                logger=logger,
                device=self.device,
                seed=self.settings["seed"],
                workers=self.settings["workers"],
                data_recipe=repr((settings["data"], settings["warm_start"], bool(self.settings["ict"]))),
            )

    def finder(self) -> FaceFinder:
        self.fit(
            "finder",
            network := FaceFinder(),
            FinderLesson(*self.examples("finder", "views", network_example)),
        )
        return network

    def landmarker(self) -> Landmarker:
        self.fit(
            "landmarker",
            network := Landmarker(),
            LandmarkLesson(*self.examples("landmarker", "views", network_example)),
        )
        return network

    def template(self) -> Any:
        return learn_template(seed=self.settings["seed"], **self.settings["template"])


def train(settings: dict[str, Any]) -> None:
    if unknown := set(settings["parts"]) - set(bundle.PARTS):
        raise UsageError(f"parts must be among {', '.join(bundle.PARTS)}, not {', '.join(sorted(unknown))}")
    run = _Run(settings)
    run.model.mkdir(parents=True, exist_ok=True)
    for name in bundle.FILES:
        if (run.start / name).exists() and not (run.model / name).exists():
            shutil.copyfile(run.start / name, run.model / name)
    for part in (part for part in bundle.PARTS if part in settings["parts"]):
        torch.manual_seed(settings["seed"])
        bundle.save_part(run.model, part, getattr(run, part)().state_dict())
    print(f"The bundle is in {run.model}; use it with model={run.model}")
