"""Where a run's figures go: `metrics.csv` with its picture, and wandb."""

import json
import multiprocessing
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.queues import SimpleQueue
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only
from PIL.Image import Image

from facenet3d.evaluation.tracking import Tracker, tracked_run
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.edited import write_report
from facenet3d.formats.tables import rows_bytes
from facenet3d.training.curves import curves_png

_HISTORY = "history.json"
_REDRAWN_AFTER_S = 30


class _NamedLogger(Logger):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    @property
    def version(self) -> int:
        return 0

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The command records the settings itself, without paths."""


class MetricsTable(_NamedLogger):
    """Keeps `metrics.csv` and `curves.png` of all the networks in `out`. Unlike CSVLogger, it can resume."""

    def __init__(self, out: Path, name: str) -> None:
        super().__init__(name)
        self.out, self._path, self._written = out, out / name / _HISTORY, time.monotonic()
        self._rows: list[dict[str, Any]] = json.loads(self._path.read_bytes()) if self._path.exists() else []
        self._has_logged = False

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        number = (step or 0) + 1
        if not self._has_logged:  # What a stopped run logged after its last checkpoint is done again.
            self._rows, self._has_logged = [row for row in self._rows if row["step"] < number], True
        if not self._rows or self._rows[-1]["step"] != number:
            self._rows.append({"network": self.name, "epoch": None, "step": number})
        known = {name: value for name, value in metrics.items() if value == value}
        self._rows[-1] |= known | {"epoch": int(metrics.get("epoch", 0)) + 1}

    @rank_zero_only
    def save(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._has_logged:
            write_atomically(self._path, json.dumps(self._rows).encode())
        if time.monotonic() > self._written + _REDRAWN_AFTER_S:
            self.write()

    def write(self) -> None:
        rows = [row for path in sorted(self.out.glob(f"*/{_HISTORY}")) for row in json.loads(path.read_bytes())]
        if rows:
            write_report(self.out, "train", "metrics.csv", rows_bytes(rows))
            write_report(self.out, "train", "curves.png", curves_png(rows))
        self._written = time.monotonic()


class PrivateWandbLogger(_NamedLogger):
    """Hands figures and pictures to the first process. In any other, wandb would start a run with its own defaults."""

    def __init__(self, name: str, save_dir: Path, project: str = "facenet3d") -> None:
        super().__init__(name)
        self.folder, self.project = save_dir, project
        self.queue: SimpleQueue | None = None

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float | Image], step: int | None = None) -> None:
        if self.queue:
            self.queue.put({**metrics, "trainer/global_step": step})

    @contextmanager
    def running(self, mode: str, settings: Mapping[str, Any]) -> Iterator[None]:
        with tracked_run(self.name, self.folder, Tracker(mode, self.project), settings) as run:
            if run:
                yield from self._relaying_to(run)
            else:
                yield

    def _relaying_to(self, run: Any) -> Iterator[None]:
        import wandb

        def log(entry: dict[str, Any]) -> None:
            run.log({key: [wandb.Image(each)] if isinstance(each, Image) else each for key, each in entry.items()})

        self.queue = queue = multiprocessing.get_context("spawn").SimpleQueue()
        run.define_metric("*", step_metric="trainer/global_step")
        # The reader only passes entries on, so an error of wandb's cannot fill the pipe and stall the training.
        with ThreadPoolExecutor(1) as writer, ThreadPoolExecutor(1) as reader:
            logged = reader.submit(lambda: [writer.submit(log, entry) for entry in iter(queue.get, None)])
            try:
                yield
            finally:
                queue.put(None)
            for each in logged.result():
                each.result()
