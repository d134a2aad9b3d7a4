"""Scans in, results out."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import torch

from facenet3d.batching import BatchSizer, ahead
from facenet3d.clock import Clock
from facenet3d.devices import arithmetic, choose_device, usable_cores
from facenet3d.errors import ScanError, UsageError
from facenet3d.findings import results_of
from facenet3d.formats.scans import ScanFile
from facenet3d.formats.truth import Truth
from facenet3d.geometry.backends import check_backend, using_backend
from facenet3d.inputs import Centred, Inputs
from facenet3d.measures.catalogue import MEASURES
from facenet3d.models.bundle import Bundle, pinned_version
from facenet3d.own_template import MOST_TEMPLATE_VERTICES, with_own_template
from facenet3d.result import Result
from facenet3d.settings import Settings
from facenet3d.sources import Read, Source, read_source
from facenet3d.stages.analysis import Analysis, analyze_batch
from facenet3d.stages.extract import UnfitError
from facenet3d.variants import Models

_MOST_READERS = 8


@dataclass(frozen=True)
class Pipeline:
    """Call it with a list of files or meshes to get a `Result` for each."""

    settings: Settings
    models: Models
    device: torch.device
    sizer: BatchSizer
    clock: Clock = field(default_factory=Clock)

    @classmethod
    def load(cls, **overrides: object) -> "Pipeline":
        """Takes the settings of `facenet3d analyze`, such as `device="cuda"` or `units="mm"`."""
        return cls.of(Settings.compose([f"{key}={value}" for key, value in overrides.items() if value is not None]))

    @classmethod
    def of(cls, settings: Settings) -> "Pipeline":
        device = choose_device(settings.device)
        if problem := check_backend(settings.backend):
            raise UsageError(problem)
        with arithmetic(device):
            pipeline = cls(settings, Models.load(settings, device), device, BatchSizer.of(device, settings.batch_size))
        if settings.template_mesh:
            pipeline = pipeline._with_template(settings.template_mesh)
        if settings.model and (version := pinned_version(settings.model, settings.model_choices)):
            pipeline = pipeline.with_bundle(replace(pipeline.bundle, version=version))
        return pipeline

    @property
    def bundle(self) -> Bundle:
        return self.models.bundle

    def with_bundle(self, bundle: Bundle) -> "Pipeline":
        return replace(self, models=replace(self.models, bundle=bundle))

    def _with_template(self, path: Path) -> "Pipeline":
        try:
            mesh = ScanFile.open(path).parse()
        except ScanError as error:
            raise UsageError(f"the template {path} cannot be used: {error}") from error
        if len(mesh.vertices) > MOST_TEMPLATE_VERTICES:
            raise UsageError(f"the template {path} has more than {MOST_TEMPLATE_VERTICES:,} vertices")
        method = replace(self.settings.method, midplane="robust")
        (result,) = replace(self, settings=replace(self.settings, method=method, mm_per_unit=None))([mesh])
        if result.status == "failed":
            raise UsageError(f"the template {path} cannot be used: {result.reason}")
        labels = Truth.read_beside(path, mesh.space).landmarks
        with arithmetic(self.device):
            return self.with_bundle(with_own_template(self.bundle, mesh, labels, result, method.landmarks == "network"))

    def __call__(self, scans: Iterable[Source]) -> list[Result]:
        return list(self.stream(scans))

    def stream(self, scans: Iterable[Source]) -> Iterator[Result]:
        """The results in order, holding only a few scans at a time. A PyTorch3D `Meshes` is a list of scans."""
        if hasattr(scans, "verts_packed"):
            meshes = scans
            scans = (meshes[number] for number in range(len(meshes)))  # type: ignore[arg-type,index]
        if isinstance(scans, str | os.PathLike) or not isinstance(scans, Iterable):
            raise TypeError("a Pipeline takes a list of scans; for a single scan, use facenet3d.analyze")
        if self.device.type == "cpu":
            yield from self.analyze_read(map(self.read, scans))
        else:
            with ThreadPoolExecutor(min(usable_cores(), _MOST_READERS)) as readers:
                yield from self.analyze_read(ahead(readers, self.read, scans, self.sizer.scans))

    def read(self, source: Source) -> Read:
        with self.clock("reading"):
            return read_source(source, self.settings.method)

    def analyze_read(self, reads: Iterable[Read]) -> Iterator[Result]:
        for batch in self.sizer.batches(
            reads, lambda read: 0 if isinstance(read.scan, ScanError) else len(read.scan.vertices)
        ):
            analysed = iter(self._results([read.scan for read in batch if isinstance(read.scan, Centred)]))
            for read in batch:
                yield replace(
                    self.failed(read.scan) if isinstance(read.scan, ScanError) else next(analysed), sha256=read.sha256
                )

    def failed(self, error: ScanError) -> Result:
        return Result("failed", str(error), self.bundle.version, dict.fromkeys(MEASURES), worth_retrying=error.passing)

    def _results(self, scans: list[Centred]) -> list[Result]:
        """A scan that fails is taken out and the batch is run again, so that it never stops the others."""
        if not scans:
            return []
        if len({scan.is_anchored for scan in scans}) == 1:
            try:
                analysis = self.run_stages(scans)
                with self.clock("results"), self.computing():
                    return results_of(scans, analysis, self.bundle, self.settings.mm_per_unit)
            except UnfitError as unfit:
                rest = iter(self._results([scan for scan, fit in zip(scans, unfit.fit, strict=True) if fit]))
                return [next(rest) if fit else self.failed(ScanError(unfit.reason)) for fit in unfit.fit]
            except (RuntimeError, MemoryError, ValueError, IndexError) as error:
                if len(scans) == 1:
                    cause = str(error).partition("\n")[0] or "there is not enough memory"
                    return [self.failed(ScanError(f"the analysis broke down on this scan: {cause}", passing=True))]
                if isinstance(error, torch.OutOfMemoryError | MemoryError):
                    self.sizer.halve(len(scans))
        return self._results(scans[: len(scans) // 2]) + self._results(scans[len(scans) // 2 :])

    @contextmanager
    def computing(self) -> Iterator[None]:
        """The conditions under which every stage runs."""
        with (
            torch.inference_mode(),
            arithmetic(self.device, self.settings.tuning),
            using_backend(self.settings.backend),
        ):
            yield

    def run_stages(self, scans: list[Centred]) -> Analysis:
        """The batched tensors behind the results."""
        with self.computing():
            return analyze_batch(self.models, self.settings, Inputs.of(scans, self.device), self.clock)


@lru_cache(maxsize=4)
def _shipped_pipeline(**overrides: object) -> Pipeline:
    return Pipeline.load(**overrides)


def analyze(scan: Source, **overrides: object) -> Result:
    """Analyses one file or mesh. A bad scan gives a `failed` result; a wrong call raises."""
    # A user's bundle or template may have changed since the last call, so only the shipped ones are kept.
    load = Pipeline.load if overrides.get("model") or overrides.get("template_mesh") else _shipped_pipeline
    return load(**overrides)([scan])[0]
