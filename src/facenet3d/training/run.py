"""One call of `train.py`: its settings, its data, and the bundle that it writes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn

from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.kept_models import last_model
from facenet3d.core.devices import choose_device
from facenet3d.data.cases import Case, simulated_cases
from facenet3d.data.labelled import LabelledDataModule
from facenet3d.data.modules import ScanDataModule
from facenet3d.data.simulated import SimulatedDataModule
from facenet3d.evaluation.outcome import Outcome
from facenet3d.evaluation.tracking import log_to_wandb
from facenet3d.models import bundle
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.settings.analysis import Settings
from facenet3d.settings.variants import LEARNT, Variant
from facenet3d.simulation.subjects import Population
from facenet3d.training.fitting import Fitting
from facenet3d.training.module import NetworkModule
from facenet3d.training.new_bundle import MODEL
from facenet3d.training.settings import Cohort, Examples, HeadPart, LandmarkExamples, TrainingSettings


class Run:
    #: The bundle while it is made.
    model: Path

    def __init__(self, settings: TrainingSettings) -> None:
        self.settings, self.seed, self.out, self.analysis = settings, settings.seed, settings.out, settings.analysis
        self.device, self.outcome = choose_device(self.analysis.device), Outcome()
        results = settings.results if settings.model_is_auto else None
        of_results = last_model(OutputFolder.existing(results)) if results else None
        self.start = of_results[0] if of_results else self.analysis.model or bundle.SHIPPED
        #: Where the parts that this run does not train come from: each from the first of these that has it trained.
        self.sources = [self.out / MODEL, self.start] if of_results else [self.start, self.out / MODEL]
        if of_results:
            print(f"Going on from the model of the results, {self.start}. For the shipped one, add model=null.")

    @cached_property
    def default_method(self) -> Settings:
        return self.analysis.with_defaults()

    def pipeline(self, model: Path, settings: Settings) -> Pipeline:
        """The sizes that this run chooses are those of what it trains, and the bundle says what it holds already."""
        variants = {g: replace(v, overridden=()) if g in LEARNT else v for g, v in settings.variants.items()}
        is_new = model == self.start and "landmarker" in self.settings.parts and not self.settings.landmarker.warm_start
        if "architecture" in variants and (is_new or not variants["architecture"].fingerprint):
            del variants["architecture"]
        return Pipeline.of(replace(settings, model=model, variants=variants))

    def analysing(self, settings: Settings) -> Pipeline:
        """For the examples of a part that builds on the networks."""
        return self.pipeline(self.start if self.settings.features_from_start else self.model, settings)

    def cases(self, cohort: Cohort) -> Iterator[Case]:
        return simulated_cases(
            Population.of(cohort.population, self.settings.ict), "calibration", self.seed, cohort.scans
        )

    def loading(self, part: HeadPart, batches: Any) -> dict[str, Any]:
        """The arguments of every DataModule."""
        sizes = {"batch_size": part.schedule.batch_size, "steps_per_epoch": part.schedule.steps_per_epoch}
        return sizes | {"batches": batches, "seed": self.seed, "workers": self.settings.workers}

    def simulated(self, data: Examples, **more: Any) -> SimulatedDataModule:
        ict, more = self.settings.ict, more | {"seed": self.seed}
        if isinstance(data, LandmarkExamples):
            more |= {"unusual_scans": data.unusual_scans, "unusual": Population.of(data.unusual, ict)}
        population, cache = Population.of(data.population, ict), self.settings.cache
        module = SimulatedDataModule(data.scans, data.validation_scans, population, cache=cache, **more)
        module.setup()
        return module

    def labelled(self, **more: Any) -> LabelledDataModule:
        settings, pipeline = self.settings, self.pipeline(self.start, self.default_method)
        places = settings.folder, settings.results, settings.manifest
        module = LabelledDataModule(*places, settings.finetune.held_out, pipeline, **more)
        module.setup()
        return module

    def new(self, make: Callable[..., Any], **sizes: Any) -> Any:
        """A network whose random weights depend on the seed alone."""
        torch.manual_seed(self.seed)
        return make(**sizes)

    def fit(
        self,
        name: str,
        part: HeadPart,
        kind: type[NetworkModule],
        network: nn.Module,
        data: ScanDataModule,
        *inputs: object,
        shared: bool = False,
    ) -> None:
        """A `shared` network trains on all `devices`; the others are too small to gain by it."""
        fitting = Fitting(self.settings, self.device, name, part.schedule, self.settings.devices if shared else 1)
        outcome = fitting.fit(kind, network, data, inputs)
        self.outcome |= outcome
        print(f"{name}, on its validation scans:", outcome.as_text(), sep="\n")

    def save(self, part: str, network: nn.Module, variant: Variant, note: str | None = None) -> None:
        sizes = variant.sizes if variant.fingerprint or variant.config != variant.usual_config else None
        bundle.save_part(self.model, part, network.state_dict(), note, sizes)

    def report(self, name: str, figures: dict[str, float], compared: bool = True) -> None:
        """A sweep's table has those that are `compared`."""
        print(f"{name}:", *(f"{key} {value:.3f}" for key, value in figures.items()), flush=True)
        named = {f"{name}_{key}": value for key, value in figures.items()}
        self.outcome |= Outcome.of_means([], named) if compared else Outcome(named)
        log_to_wandb(name, self.out, self.settings.tracker, self.settings.call.tracked, figures)
