"""One scan's way from its file to the bytes of its folder. Any process may do this; only the runner writes."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import tee
from pathlib import Path
from typing import Any

from facenet3d.cohort.discovery import MODELS
from facenet3d.cohort.manifest import Row, with_manifest
from facenet3d.cohort.pseudonyms import without_rater
from facenet3d.cohort.records import RELEASE, Record, record_of
from facenet3d.cohort.scan_files import Files, listing, record_files, result_files, whole_scan_file
from facenet3d.core.errors import ScanError, UsageError
from facenet3d.core.result import Mesh, Result
from facenet3d.formats.truth import Truth
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.pipeline.sources import UNREADABLE_LABELS, Read
from facenet3d.settings.analysis import Settings

_PATHS = ("model", "template_mesh")
# These change how a result is reached or written, or stand for files that the model's version covers.
_NO_INPUTS = ("outputs", "device", "batch_size", "executor", "backend", "cuda", *_PATHS)


@dataclass(frozen=True)
class Job:
    name: str
    path: Path
    source: str  # as the output shows it: empty with pseudonyms
    manifest: Row
    #: All but the file's content that the result depends on.
    inputs: str


@dataclass(frozen=True)
class Finished:
    job: Job
    status: str
    reason: str
    sha256: str | None
    worth_retrying: bool
    files: Files


def inputs_digest(pipeline: Pipeline, path: Path) -> str:
    settings = {key: value for key, value in pipeline.settings.record().items() if key not in _NO_INPUTS}
    labels: Any = None
    if pipeline.stages.reading.label_checks:
        try:
            truth = Truth.read_beside(path, "LPS")
            labels = [
                {name: point.tolist() for name, point in truth.landmarks.items()},
                truth.plane and [*truth.plane.normal, truth.plane.d],
            ]
        except UsageError as error:
            labels = str(error)
    return hashlib.sha256(
        json.dumps(
            [RELEASE, pipeline.bundle.version, pipeline.bundle.metadata.calibration, settings, labels], sort_keys=True
        ).encode()
    ).hexdigest()[:16]


@dataclass(frozen=True)
class Analysed:
    job: Job
    result: Result
    #: The scan itself, if the face that was found on it may be the wrong one.
    scan: tuple[Mesh, str] | None = None


def finished(settings: Settings, analysed: Analysed) -> Finished:
    job, result = analysed.job, analysed.result
    files = result_files(result, settings.tables_only) | (whole_scan_file(*analysed.scan) if analysed.scan else {})
    config = settings.record(private=not job.source)
    if not job.source:  # With pseudonyms, nothing tells of the user's machines.
        config |= {key: f"{MODELS}/{result.model_version}" for key in _PATHS if config[key]}
        config |= {"executor": {"name": settings.variants["executor"].name}}
    record: Record = {"scan": job.name, "source": job.source} | record_of(result) | listing(files)
    record |= {"settings": config, "inputs": job.inputs, "has_meshes": not settings.tables_only}
    record = without_rater(with_manifest(record, job.manifest))
    if (reason := record["reason"]).startswith(UNREADABLE_LABELS) and not job.source:
        record |= {"reason": UNREADABLE_LABELS, "own_reason": UNREADABLE_LABELS}
    return Finished(job, record["status"], reason, result.sha256, result.worth_retrying, files | record_files(record))


def crashed(pipeline: Pipeline, job: Job) -> Finished:
    error = ScanError("the worker crashed on this scan, maybe for lack of memory", retryable=True)
    return finished(pipeline.settings, Analysed(job, pipeline.failed(error)))


def analysed(pipeline: Pipeline, reads: Iterable[tuple[Job, Read]]) -> Iterator[Analysed]:
    ahead, behind = tee(reads)
    for result, (job, read) in zip(pipeline.analyze_read(read for _, read in ahead), behind, strict=True):
        if pipeline.settings.tables_only:
            yield Analysed(job, replace(result, surfaces=None))
        elif result.status == "ok" or isinstance(read.scan, ScanError):
            yield Analysed(job, result)
        else:
            yield Analysed(job, result, (Mesh(read.scan.scan.vertices, read.scan.scan.faces), read.scan.scan.space))


def run_jobs(pipeline: Pipeline, jobs: Iterable[Job]) -> Iterator[Finished]:
    for each in analysed(pipeline, ((job, pipeline.read(job.path)) for job in jobs)):
        with pipeline.clock("writing"):
            done = finished(pipeline.settings, each)
        yield done
