"""`executor=ray`: Ray Data over the GPUs or cores of a cluster. Every node must see the scans at the same paths."""

import logging
import os
import pickle
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from facenet3d.cohort import jobs
from facenet3d.cohort.jobs import Finished, Job
from facenet3d.cohort.local import loaded
from facenet3d.core.batching import ahead
from facenet3d.core.devices import keep_freed_memory, usable_cores
from facenet3d.core.errors import UsageError
from facenet3d.core.ranges import CountOrAuto
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.settings.analysis import Settings

_JOBS_PER_TASK = {"cpu": 2, "cuda": 64}
_MOST_THREADS_PER_GPU = 8
# A scan that kills its worker again and again is given up.
_RETRIES = 2


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ |= variables
    try:
        yield
    finally:
        os.environ.clear()
        os.environ |= before


@contextmanager
def _without_dashboard_process() -> Iterator[None]:
    """Even with dashboard and statistics off, it asks the cloud's metadata addresses where it runs.

    Ray has no option to leave it out.
    """
    from ray._private.node import Node

    start, Node.start_api_server = Node.start_api_server, lambda *_, **__: None  # type: ignore[method-assign]
    try:
        yield
    finally:
        Node.start_api_server = start  # type: ignore[method-assign]


@contextmanager
def ray_instance(address: str | None, cores: int | None = None) -> Iterator[Any]:
    """Joins a cluster, or starts an instance that listens on loopback only, behind a token, and asks nobody outside."""
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_DISABLE_PROGRESS_BARS": "1"}
    private = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    with ExitStack() as stack:
        stack.enter_context(_environment(quiet | ({} if address else private)))
        try:
            import ray.data
        except ImportError as error:
            raise UsageError("executor=ray needs facenet3d's [ray] extra") from error
        common: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        if address:
            try:
                context = ray.init(address, **common)
            except (ConnectionError, ValueError) as error:
                raise UsageError(f"the Ray cluster at {address} cannot be joined: {error}") from error
        else:
            # Ray's logs would keep the scans' names.
            logs = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True))
            with _without_dashboard_process():
                context = ray.init(
                    "local",
                    num_cpus=cores,
                    include_dashboard=False,
                    _node_ip_address="127.0.0.1",
                    _temp_dir=logs,
                    **common,
                )
        stack.callback(ray.shutdown)
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        yield context


class _Worker:
    def __init__(self, settings: Settings, version: str, threads: int) -> None:
        keep_freed_memory()
        self.settings, self.version, self.threads = settings, version, ThreadPoolExecutor(threads)

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, list[bytes]]:
        try:
            pipeline = loaded(self.settings, self.version)
        except (UsageError, OSError) as error:
            return {"made": [pickle.dumps(error)]}
        todo = [pickle.loads(each) for each in batch["job"]]
        reads = ahead(self.threads, lambda job: (job, pipeline.read(job.path)), todo, len(todo))
        done = self.threads.map(partial(jobs.finished, self.settings), jobs.analysed(pipeline, reads))
        return {"made": [pickle.dumps(each) for each in done]}


def _results(pipeline: Pipeline, pending: Sequence[Job], stated: int, jobs_per_task: int | None) -> Iterator[Finished]:
    import ray.data

    resources, settings = ray.cluster_resources(), pipeline.settings
    cores, gpus = int(resources.get("CPU", 1)), 0 if settings.device == "cpu" else int(resources.get("GPU", 0))
    device, workers = "cuda" if gpus else "cpu", min(stated or gpus or cores, gpus or cores)
    threads = max(1, min(cores // workers - 1, _MOST_THREADS_PER_GPU)) if gpus else 1
    size = jobs_per_task or _JOBS_PER_TASK[device]
    paths = {key: path.absolute() for key in ("model", "template_mesh") if (path := getattr(settings, key))}

    ray.data.DataContext.get_current().max_errored_blocks = -1
    tasks = -(-len(pending) // size)
    dataset = ray.data.from_items(
        [{"job": pickle.dumps(job)} for job in pending], override_num_blocks=tasks
    ).map_batches(
        _Worker,
        fn_constructor_args=(replace(settings, device=device, **paths), pipeline.bundle.version, threads),
        compute=ray.data.ActorPoolStrategy(size=min(workers, tasks)),
        batch_size=None,
        num_cpus=threads,
        num_gpus=min(gpus, 1),
        max_task_retries=_RETRIES,
    )
    for row in dataset.iter_rows():
        if isinstance(made := pickle.loads(row["made"]), Exception):
            raise UsageError(f"a Ray worker cannot load the pipeline: {made}")
        yield made


@dataclass(frozen=True)
class RayExecutor:
    workers: CountOrAuto = "auto"
    address: str | None = None

    def __call__(self, pipeline: Pipeline, pending: Sequence[Job]) -> Iterator[Finished]:
        left, stated = {job.name: job for job in pending}, self.workers if isinstance(self.workers, int) else 0
        with ray_instance(self.address, max(stated, usable_cores())):
            # A task that was given up takes its other scans with it, so those get a second round, each alone.
            for jobs_per_task in (None, 1):
                for done in _results(pipeline, list(left.values()), stated, jobs_per_task) if left else ():
                    if left.pop(done.job.name, None):
                        yield done
        yield from (jobs.crashed(pipeline, job) for job in left.values())
