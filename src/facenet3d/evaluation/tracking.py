"""Experiment tracking in wandb that reveals nothing of the user's machine or files.

Offline runs get synced later, so they are held to the same rule as online ones.
"""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from facenet3d.core.errors import UsageError


@dataclass(frozen=True)
class Tracker:
    #: offline, online or disabled.
    mode: str
    project: str = "facenet3d"

    @property
    def is_on(self) -> bool:
        """`WANDB_MODE=disabled` always wins."""
        if self.mode == "online" and not find_spec("wandb"):
            raise UsageError("wandb=online needs wandb: install facenet3d with its [train] extra")
        return "disabled" not in (self.mode, os.environ.get("WANDB_MODE")) and bool(find_spec("wandb"))


@cache
def _scratch() -> tempfile.TemporaryDirectory:
    """For the log that wandb's service keeps in the user's cache. It goes when the program ends."""
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


@contextmanager
def tracked_run(name: str, folder: Path, tracker: Tracker, settings: Mapping[str, Any]) -> Iterator[Any]:
    """A wandb run, or None if the tracker is off. `settings` must hold no path or name."""
    if not tracker.is_on:
        yield None
        return
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    os.environ.setdefault("WANDB_CACHE_DIR", _scratch().name)
    import wandb

    folder.mkdir(parents=True, exist_ok=True)
    private = wandb.Settings(
        mode=tracker.mode,  # type: ignore[arg-type]
        console="off",
        host="hidden",
        disable_code=True,
        disable_git=True,
        disable_job_creation=True,
        save_code=False,
        silent=True,
        symlink=False,
        x_disable_machine_info=True,
        x_disable_meta=True,
        x_disable_stats=True,
        x_save_requirements=False,
    )
    # wandb's own logs hold paths. That of its Python side is never written, and that of its service is deleted.
    logging.getLogger("wandb").setLevel(logging.CRITICAL + 1)
    run = wandb.init(project=tracker.project, name=name, dir=folder, config=dict(settings), settings=private)
    logs, failed = Path(run.settings.log_internal).parent, True
    try:
        yield run
        failed = False
    finally:
        run.finish(int(failed))  # As a context manager, it would print a traceback of every refusal.
        shutil.rmtree(logs, ignore_errors=True)


def log_to_wandb(
    name: str,
    folder: Path,
    tracker: Tracker,
    settings: Mapping[str, Any],
    figures: Mapping[str, float],
    tables: Mapping[str, Sequence[Mapping[str, Any]]] | None = None,
) -> None:
    """As a run of its own. The tables must name no scan."""
    with tracked_run(name, folder, tracker, settings) as run:
        if not run:
            return
        import wandb

        logged: dict[str, Any] = dict(figures)
        for title, rows in (tables or {}).items():
            columns: list[Any] = list(dict.fromkeys(column for row in rows for column in row))
            cells = [[row.get(column) for column in columns] for row in rows]
            logged[title] = wandb.Table(columns, cells, allow_mixed_types=True)
            # Unless it is bound, wandb makes it an artifact, whose manifest holds a path in the user's home folder.
            logged[title].bind_to_run(run, title, run.step)
        run.log(logged)
