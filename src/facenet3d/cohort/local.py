"""`executor=local`: the cores of this machine, and its GPU."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import psutil

from facenet3d.cohort import jobs
from facenet3d.cohort.jobs import Finished, Job
from facenet3d.cohort.workers import in_workers
from facenet3d.core.devices import usable_cores
from facenet3d.core.errors import ScanError
from facenet3d.core.ranges import CountOrAuto
from facenet3d.pipeline.order import Reading
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.pipeline.sources import Read, read_source
from facenet3d.settings.analysis import Settings

_BYTES_PER_WORKER = 1.5e9
# Starting workers takes as long as a few scans do.
_SCANS_PER_WORKER = 4
_loaded: dict[str, Pipeline] = {}


def loaded(settings: Settings, version: str) -> Pipeline:
    """A worker's own copy of the runner's pipeline."""
    if version not in _loaded:
        _loaded[version] = Pipeline.of(settings)
    if _loaded[version].bundle.version != version:
        raise OSError("a worker found another model than the run started with")
    return _loaded[version]


def _whole_job(settings: Settings, version: str, job: Job) -> Finished:
    return next(jobs.run_jobs(loaded(settings, version), [job]))


def _read(reading: Reading, job: Job) -> tuple[Job, Read]:
    return job, read_source(job.path, reading)


def _unread(job: Job) -> tuple[Job, Read]:
    return job, Read(ScanError("the worker crashed while reading it, maybe for lack of memory", retryable=True))


def around_the_device(pipeline: Pipeline, pending: Sequence[Job], workers: int) -> Iterator[Finished]:
    """This process keeps the device busy with batches, while workers read ahead of it and draw behind it."""
    settings = pipeline.settings
    readers = max(1, workers * (3 if settings.tables_only else 1) // 4)
    reads = in_workers(partial(_read, pipeline.stages.reading), pending, readers, _unread, pipeline.sizer.scans)
    return in_workers(
        partial(jobs.finished, settings),
        jobs.analysed(pipeline, reads),
        max(1, workers - readers),
        lambda each: jobs.crashed(pipeline, each.job),
        pipeline.sizer.scans,
    )


@dataclass(frozen=True)
class LocalExecutor:
    workers: CountOrAuto = "auto"

    def __call__(self, pipeline: Pipeline, pending: Sequence[Job]) -> Iterator[Finished]:
        fitting = int(psutil.virtual_memory().available // _BYTES_PER_WORKER)
        usual = min(usable_cores(), fitting, len(pending) // _SCANS_PER_WORKER)
        if (workers := self.workers if isinstance(self.workers, int) else usual) <= 1:
            return jobs.run_jobs(pipeline, pending)
        if pipeline.device.type != "cpu":
            return around_the_device(pipeline, pending, workers)
        whole_job = partial(_whole_job, pipeline.settings, pipeline.bundle.version)
        return in_workers(whole_job, pending, workers, partial(jobs.crashed, pipeline))
