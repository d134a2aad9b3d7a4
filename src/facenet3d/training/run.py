"""One call of `train.py`: its settings, its examples, and the bundle that it writes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.kept_models import last_model
from facenet3d.devices import choose_device
from facenet3d.errors import UsageError
from facenet3d.models import bundle
from facenet3d.pipeline import Pipeline
from facenet3d.settings import Method, Settings
from facenet3d.simulation.shards import Example, Shards
from facenet3d.simulation.subjects import Population
from facenet3d.tracking import tracked_run
from facenet3d.training.examples import network_example
from facenet3d.training.loop import Batch, Lesson, Schedule, fit
from facenet3d.training.new_bundle import MODEL


class Run:
    #: The bundle while it is made.
    model: Path

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings, self.seed, self.out = settings, settings["seed"], Path(settings["out"])
        is_named = settings["model"] != "auto"
        self.device = choose_device(settings["device"])
        self.analysis = Settings.of(settings if is_named else settings | {"model": None})
        of_results = (
            None
            if is_named or not settings["results"]
            else last_model(OutputFolder.existing(Path(settings["results"])))
        )
        self.start = of_results[0] if of_results else self.analysis.model or bundle.SHIPPED
        #: Where the parts that this run does not train come from: each from the first of these that has it trained.
        self.sources = [self.out / MODEL, self.start] if of_results else [self.start, self.out / MODEL]
        if of_results:
            print(f"Going on from the model of the results, {self.start}. For the shipped one, add model=null.")
        if not (isinstance(settings["devices"], int) and settings["devices"] > 0):
            raise UsageError("devices must be a whole number above 0")

    def pipeline(self, model: Path, method: Method | None = None) -> Pipeline:
        return Pipeline.of(replace(self.analysis, model=model, method=method or self.analysis.method))

    def population(self, part: str) -> Population:
        return Population.of(self.settings[part]["data"]["population"], self.settings["ict"])

    def examples(
        self, part: str, kind: str = "views", example: Example = network_example
    ) -> tuple[list[Batch], list[Batch]]:
        """The training and the validation shards."""
        data = self.settings[part]["data"]
        shards = Shards(
            Path(self.settings["cache"]), kind, example, self.population(part), "train", self.seed, data["scans"]
        )
        cohorts = [shards]
        if "unusual" in data:
            unusual = Population.of(data["unusual"], self.settings["ict"])
            cohorts.append(replace(shards, population=unusual, seed=self.seed + 1, scans=data["unusual_scans"]))
        validation = replace(shards, split="validation", scans=data["validation_scans"])
        # CUDA does not survive a fork, and the ranker's examples run the pipeline.
        workers = 0 if example is not network_example else self.settings["workers"]
        return [shard for cohort in cohorts for shard in cohort.load(workers)], validation.load(workers)

    def fit(self, part: str, network: nn.Module, lesson: Lesson, inputs: str = "", name: str | None = None) -> None:
        """With the settings of `part`. `inputs` stands for whatever else the lesson's data depend on."""
        settings = self.settings[part]
        with tracked_run(name or part, self.out, self.settings["wandb"], settings) as run:
            fit(
                network,
                lesson,
                Schedule(**settings["schedule"]),
                folder=self.out / (name or part),
                run=run,
                device=self.device,
                devices=self.settings["devices"] if part in ("finder", "landmarker", "screenshot") else 1,
                seed=self.seed,
                workers=self.settings["workers"],
                data_recipe=repr((settings["data"], settings.get("warm_start"), bool(self.settings["ict"]))) + inputs,
            )

    def fit_part(self, part: str, network: nn.Module, lesson: Lesson) -> None:
        self.fit(
            part,
            bundle.load_network(self.start, part, network) if self.settings[part]["warm_start"] else network,
            lesson,
        )
        bundle.save_part(self.model, part, network.state_dict())

    def report(self, name: str, figures: dict[str, float]) -> None:
        print(f"{name}:", *(f"{key} {value:.3f}" for key, value in figures.items()), flush=True)
        with tracked_run(name, self.out, self.settings["wandb"], {}) as run:
            run.log(figures)
