"""Scans in, results out."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Union

import torch

from facenet3d import checks
from facenet3d.clock import Clock
from facenet3d.devices import choose_device, exact_float32
from facenet3d.errors import ScanError
from facenet3d.extraction.cropping import crop_face
from facenet3d.extraction.finding import Found, find_face
from facenet3d.findings import Centred, results_of
from facenet3d.formats.scans import Scan, ScanFile, scan_from_arrays
from facenet3d.geometry.closest import dot
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.transforms import Similarity
from facenet3d.landmarks.network import locate_landmarks
from facenet3d.measures.catalogue import MEASURES
from facenet3d.models.bundle import SHIPPED, Bundle
from facenet3d.result import Result
from facenet3d.settings import Settings
from facenet3d.stages import Analysis, analyze_faces

if TYPE_CHECKING:
    from trimesh import Trimesh

Source = Union[str, os.PathLike, "Trimesh", Scan]

_CUDA_BATCH = 16
# On the unit face: no view reaches farther from the face than this.
_HEAD_RADIUS = 3.0
_NO_FACE = "no face was found in the scan"


class UnfitError(Exception):
    """Some scans of a batch hold no face. `fit` says which do."""

    def __init__(self, fit: list[bool]) -> None:
        self.fit = fit


def _require(fit: torch.Tensor) -> None:
    if not all(flags := fit.tolist()):
        raise UnfitError(flags)


@dataclass(frozen=True)
class Pipeline:
    """Call it with a list of files or meshes to get a `Result` for each."""

    settings: Settings
    bundle: Bundle
    device: torch.device
    clock: Clock = field(default_factory=Clock)

    @classmethod
    def load(cls, **overrides: object) -> "Pipeline":
        """Takes the settings of `facenet3d analyze`, such as `device="cuda"` or `units="mm"`."""
        return cls.of(Settings.compose([f"{key}={value}" for key, value in overrides.items() if value is not None]))

    @classmethod
    def of(cls, settings: Settings) -> "Pipeline":
        device = choose_device(settings.device)
        with exact_float32(device):
            return cls(settings, Bundle.load(settings.model or SHIPPED, device), device)

    def __call__(self, scans: Iterable[Source]) -> list[Result]:
        if isinstance(scans, str | os.PathLike) or not isinstance(scans, Iterable):
            raise TypeError("a Pipeline takes a list of scans; for a single scan, use facenet3d.analyze")
        return list(self.stream(scans))

    def stream(self, scans: Iterable[Source]) -> Iterator[Result]:
        """The results in order, holding only one batch at a time."""
        size = self.settings.batch_size or (1 if self.device.type == "cpu" else _CUDA_BATCH)
        remaining = iter(scans)
        while batch := [self._read(source) for source in islice(remaining, size)]:
            with exact_float32(self.device):
                analysed = iter(self._results([scan for scan, _ in batch if isinstance(scan, Centred)]))
            for scan, sha256 in batch:
                yield replace(next(analysed) if isinstance(scan, Centred) else scan, sha256=sha256)

    def _failed(self, reason: str) -> Result:
        return Result("failed", reason, self.bundle.version, dict.fromkeys(MEASURES))

    def _read(self, source: Source) -> tuple[Centred | Result, str | None]:
        sha256 = None
        try:
            with self.clock("reading"):
                if isinstance(source, Scan):
                    return Centred.of(source), None
                if isinstance(source, str | os.PathLike):
                    file = ScanFile.open(Path(source))
                    sha256 = file.sha256
                    return Centred.of(file.parse()), sha256
                if not (hasattr(source, "vertices") and hasattr(source, "faces")):
                    raise TypeError(f"a scan is a path or a trimesh.Trimesh, not a {type(source).__name__}")
                return Centred.of(scan_from_arrays(source.vertices, source.faces)), None
        except ScanError as error:
            return self._failed(str(error)), sha256
        except MemoryError:
            return self._failed("there is not enough memory to read it"), sha256

    def _results(self, scans: list[Centred]) -> list[Result]:
        """A scan that fails is taken out and the batch is run again, so that it never stops the others."""
        if not scans:
            return []
        try:
            found, analysis = self.run_stages(scans)
            with self.clock("results"):
                return results_of(scans, found, analysis, self.bundle, self.settings.mm_per_unit)
        except UnfitError as unfit:
            rest = iter(self._results([scan for scan, fit in zip(scans, unfit.fit, strict=True) if fit]))
            return [next(rest) if fit else self._failed(_NO_FACE) for fit in unfit.fit]
        except (RuntimeError, MemoryError, ValueError, IndexError) as error:
            if len(scans) == 1:
                return [self._failed(f"the analysis broke down on this scan: {str(error).partition(chr(10))[0]}")]
        return self._results(scans[: len(scans) // 2]) + self._results(scans[len(scans) // 2 :])

    @torch.inference_mode()
    def run_stages(self, scans: list[Centred]) -> tuple[Found, Analysis]:
        """The batched tensors behind the results."""
        with self.clock("finding"):
            faces = [torch.from_numpy(each.scan.faces).to(self.device) for each in scans]
            meshes = MeshBatch.pack([each.vertices.to(self.device) for each in scans], faces)
            found = find_face(self.bundle.finder, meshes)
            _require(found.score > checks.NO_FACE_SCORE)
        with self.clock("landmarks"):
            head = _around_face(meshes, found.unit_from_scan)
            landmarks = locate_landmarks(self.bundle.landmarker, head, found.unit_from_scan)
            _require(checks.landmark_spread(landmarks) < checks.NO_FACE_SPREAD)
        with self.clock("crop"):
            crop = crop_face(landmarks.unit_from_scan.move(head), landmarks)
            _require(torch.bincount(crop.meshes.face_owner, minlength=len(scans)) > 0)
        return found, analyze_faces(self.bundle, self.settings, crop, landmarks, self.clock)


def _around_face(meshes: MeshBatch, unit_from_scan: Similarity) -> MeshBatch:
    vertices = unit_from_scan.move(meshes).vertices
    return meshes.select(~meshes.all_corners(dot(vertices, vertices) > _HEAD_RADIUS**2))[0]


@lru_cache(maxsize=4)
def _shipped_pipeline(**overrides: object) -> Pipeline:
    return Pipeline.load(**overrides)


def analyze(scan: Source, **overrides: object) -> Result:
    """Analyses one file or `trimesh.Trimesh`. A bad scan gives a `failed` result; a wrong call raises."""
    # A user's bundle may have been retrained since the last call, so only the shipped one is kept.
    load = Pipeline.load if overrides.get("model") else _shipped_pipeline
    return load(**overrides)([scan])[0]
