"""Scans in, results out."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import compress
from pathlib import Path
from traceback import walk_tb
from typing import Any

import numpy as np
import torch
from torch import Tensor

from facenet3d.core.batching import BatchSizer, ahead
from facenet3d.core.clock import Clock
from facenet3d.core.devices import arithmetic, choose_device, usable_cores
from facenet3d.core.errors import ScanError, UsageError
from facenet3d.core.fingerprints import code_digest, fingerprint, is_library_code
from facenet3d.core.result import Result
from facenet3d.formats.scans import ScanFile
from facenet3d.formats.truth import Truth
from facenet3d.geometry.backends import Backend, using_backend
from facenet3d.models.bundle import Bundle, pinned_version
from facenet3d.pipeline.findings import results_of
from facenet3d.pipeline.loading import load_stages, part_of, with_bundle
from facenet3d.pipeline.order import Analysis, Reading, Stages
from facenet3d.pipeline.own_template import MOST_TEMPLATE_VERTICES, with_own_template
from facenet3d.pipeline.sources import Read, Source, each_source, read_source
from facenet3d.settings.analysis import Settings
from facenet3d.settings.call import Call
from facenet3d.stages.inputs import CentredScan, ScanBatch
from facenet3d.stages.measures.catalogue import MEASURES
from facenet3d.stages.midplane.robust import RobustPlane
from facenet3d.stages.needs import ScansRejected, needs_of

_MOST_READERS = 8
# A template of the user's own has no labels for a manual plane, so it always gets the robust one.
_TEMPLATE_PLANE = RobustPlane((0.08, 0.04, 0.03))
#: A reason that starts so is a fault of the code or the machine, and not of the scan.
BROKE_DOWN = "the analysis broke down on this scan"


def _place_in_own_code(error: Exception) -> str:
    """Where a user's stage failed, if it did."""
    frames = [
        each for each in walk_tb(error.__traceback__) if not is_library_code(each[0].f_globals.get("__name__", ""))
    ]
    return "".join(f" ({Path(frame.f_code.co_filename).name}, line {line})" for frame, line in frames[-1:])


@dataclass(frozen=True)
class Pipeline:
    """Call it with a list of files or meshes to get a `Result` for each."""

    settings: Settings
    stages: Stages
    backend: Backend
    device: torch.device
    sizer: BatchSizer
    clock: Clock = field(default_factory=Clock)

    @classmethod
    def load(cls, **settings: object) -> "Pipeline":
        """Takes the settings of `facenet3d analyze`, such as `device="cuda"` or `units="mm"`.

        A stage may be a name or an object, as in `midplane=MyPlane()`, and `config_dir` a folder of your own configs.
        """
        call = Call.of_keywords("analyze", settings)
        if any(key.startswith("executor") for key in call.typed):
            call.refuse_unused(Settings.keys() - {"executor"} | {"preset"}, "a Pipeline, which runs in this process")
        return cls.of(Settings.of(call)).checked()

    @classmethod
    def of(cls, settings: Settings) -> "Pipeline":
        device, backend = choose_device(settings.device), settings.variants["backend"].build()
        sizer = BatchSizer.of(device, settings.batch_size if isinstance(settings.batch_size, int) else None)
        with arithmetic(device):
            pipeline = cls(settings, load_stages(settings, device), backend, device, sizer)
        if settings.template_mesh:
            pipeline = pipeline._with_template(settings.template_mesh)
        if settings.model and (version := pinned_version(settings.model, settings.model_choices)):
            pipeline = pipeline.with_bundle(replace(pipeline.bundle, version=version))
        return pipeline

    def checked(self) -> "Pipeline":
        """Refuses a region detector or an architecture that was chosen in vain."""
        regions = self.settings.variants["regions"]
        is_used = self.stages.models.regions or part_of(regions, None) in self.stages.parts
        if (regions.overridden or not regions.is_default) and not is_used:
            raise UsageError("regions would have no effect: only extraction=thesis and midplane=learning use it")
        if "architecture" in self.settings.variants and not self.stages.predictor:
            raise UsageError("architecture would have no effect: this method does without the landmark network")
        return self

    @property
    def bundle(self) -> Bundle:
        return self.stages.models.bundle

    @property
    def identity_key(self) -> str:
        """For `fingerprint`: all that the features of a scan depend on. The ranker and the calibration are not."""
        settings, models = self.settings, self.stages.models
        method = settings.model_choices | {"ranker": None, "units": settings.units, "device": self.device.type}
        chosen = {
            group: variant.name for group, variant in settings.variants.items() if group not in ("ranker", "executor")
        }
        weights = [each.state_dict() for each in (*models.networks.values(), models.regions) if each is not None]
        template = models.bundle.template.state_dict(), models.bundle.metadata.definitions
        code = [code_digest(module) for module in (__name__, "facenet3d.stages")]
        return fingerprint(code, method, chosen, settings.cuda, weights, template)

    def with_bundle(self, bundle: Bundle) -> "Pipeline":
        return replace(self, stages=with_bundle(self.stages, bundle))

    def with_metadata(self, **changes: Any) -> "Pipeline":
        return self.with_bundle(replace(self.bundle, metadata=replace(self.bundle.metadata, **changes)))

    def _with_template(self, path: Path) -> "Pipeline":
        try:
            mesh = ScanFile.open(path).parse()
        except ScanError as error:
            raise UsageError(f"the template {path} cannot be used: {error}") from error
        if len(mesh.vertices) > MOST_TEMPLATE_VERTICES:
            raise UsageError(f"the template {path} has more than {MOST_TEMPLATE_VERTICES:,} vertices")
        plane = self.stages.midplane if isinstance(self.stages.midplane, RobustPlane) else _TEMPLATE_PLANE
        plain, stages = (
            replace(self.settings, units="auto", outputs="all"),
            replace(self.stages, midplane=plane, reading=Reading()),
        )
        (result,) = replace(self, settings=plain, stages=stages)([mesh])
        if result.status == "failed":
            raise UsageError(f"the template {path} cannot be used: {result.reason}")
        labels, by_network = Truth.read_beside(path, mesh.space).landmarks, bool(needs_of(stages.landmarks).prediction)
        with arithmetic(self.device):
            return self.with_bundle(with_own_template(self.bundle, mesh, labels, result, by_network))

    def __call__(self, scans: Iterable[Source]) -> list[Result]:
        """A result for each file, `trimesh.Trimesh`, pair of vertices and faces, or `Annotated` scan."""
        return list(self.stream(scans))

    def stream(self, scans: Iterable[Source]) -> Iterator[Result]:
        """The results in order, holding only a few scans at a time. A `MeshBatch` or `Meshes` is a list of scans."""
        for result in self._streamed(each_source(scans)):
            yield replace(result, surfaces=None) if self.settings.tables_only else result

    def _streamed(self, scans: Iterable[Source]) -> Iterator[Result]:
        if self.device.type == "cpu":
            yield from self.analyze_read(map(self.read, scans))
        else:
            with ThreadPoolExecutor(min(usable_cores(), _MOST_READERS)) as readers:
                yield from self.analyze_read(ahead(readers, self.read, scans, self.sizer.scans))

    def read(self, source: Source) -> Read:
        with self.clock("reading"):
            return read_source(source, self.stages.reading)

    def analyze_read(self, reads: Iterable[Read]) -> Iterator[Result]:
        for batch in self.sizer.batches(
            reads, lambda read: 0 if isinstance(read.scan, ScanError) else len(read.scan.vertices)
        ):
            analysed = iter(self._results([read.scan for read in batch if isinstance(read.scan, CentredScan)]))
            self.clock.scans += len(batch)
            for read in batch:
                yield replace(
                    self.failed(read.scan) if isinstance(read.scan, ScanError) else next(analysed), sha256=read.sha256
                )

    def failed(self, error: ScanError) -> Result:
        return Result(
            "failed", str(error), self.bundle.version, dict.fromkeys(MEASURES), worth_retrying=error.retryable
        )

    def _results(self, scans: list[CentredScan]) -> list[Result]:
        """A scan that fails is taken out and the batch is run again, so that it never stops the others."""
        if not scans:
            return []
        if len({scan.is_anchored for scan in scans}) == 1:
            try:
                return self.results_of(scans, self.run_stages(scans))
            except ScansRejected as rejected:
                rest = iter(self._results(list(compress(scans, rejected.keep))))
                return [next(rest) if keep else self.failed(ScanError(rejected.reason)) for keep in rejected.keep]
            except UsageError:
                raise
            except (RuntimeError, MemoryError, ValueError, IndexError) as error:
                if len(scans) == 1:
                    cause = str(error).partition("\n")[0] or "there is not enough memory"
                    return [self.failed(ScanError(f"{BROKE_DOWN}: {cause}{_place_in_own_code(error)}", retryable=True))]
                if isinstance(error, torch.OutOfMemoryError | MemoryError):
                    self.sizer.halve(len(scans))
        return self._results(scans[: len(scans) // 2]) + self._results(scans[len(scans) // 2 :])

    @contextmanager
    def computing(self) -> Iterator[None]:
        """The conditions under which every stage runs."""
        with (
            torch.inference_mode(),
            arithmetic(self.device, self.settings.cuda),
            using_backend(self.backend),
        ):
            yield

    def batch_of(self, scans: list[CentredScan]) -> ScanBatch:
        return ScanBatch.of(scans, self.device, self.settings.mm_per_unit)

    def run_stages(self, scans: list[CentredScan]) -> Analysis:
        with self.computing():
            return self.stages(self.batch_of(scans), self.clock)

    def results_of(self, scans: list[CentredScan], analysis: Analysis) -> list[Result]:
        with self.clock("results"), self.computing():
            return results_of(scans, analysis, self.bundle, self.settings.mm_per_unit)


@lru_cache(maxsize=4)
def _shipped_pipeline(**settings: object) -> Pipeline:
    return Pipeline.load(**settings)


def analyze(scan: Source | Tensor | np.ndarray, faces: Tensor | np.ndarray | None = None, **settings: object) -> Result:
    """Analyses one file or mesh, or vertices (V, 3) with their `faces` (F, 3). The settings are `Pipeline.load`'s.

    A bad scan gives a `failed` result; a wrong call raises.
    """
    # The user's files and objects may have changed since the last call, so only shipped pipelines are kept.
    is_plain = all(isinstance(value, str | int | float | torch.device | None) for value in settings.values())
    is_own = any(settings.get(key) for key in ("model", "template_mesh", "config_dir")) or not is_plain
    return (Pipeline.load if is_own else _shipped_pipeline)(**settings)([scan if faces is None else (scan, faces)])[0]
