"""Experiment tracking in wandb that reveals nothing of the user's machine or files.

Offline runs get synced later, so they are held to the same rule as online ones.
"""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any


def _numbers(settings: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    """The numeric settings alone: any text could be a path or a name."""
    found: dict[str, float] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            found |= _numbers(value, f"{prefix}{key}.")
        elif isinstance(value, int | float):
            found[prefix + key] = value
    return found


@cache
def _scratch() -> tempfile.TemporaryDirectory:
    """For the log that wandb's service keeps in the user's cache. It goes when the program ends."""
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


@contextmanager
def tracked_run(name: str, folder: Path, mode: str, settings: Mapping[str, Any]) -> Iterator[Any]:
    """A wandb run in `mode` (offline, online or disabled). `WANDB_MODE=disabled` always wins."""
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    os.environ.setdefault("WANDB_CACHE_DIR", _scratch().name)
    import wandb

    folder.mkdir(parents=True, exist_ok=True)
    private = wandb.Settings(
        mode="disabled" if os.environ.get("WANDB_MODE") == "disabled" else mode,  # type: ignore[arg-type]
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
    run = wandb.init(project="facenet3d", name=name, dir=folder, config=_numbers(settings), settings=private)
    logs, failed = Path(run.settings.log_internal).parent, True
    try:
        yield run
        failed = False
    finally:
        run.finish(int(failed))  # As a context manager, it would print a traceback of every refusal.
        if private.mode != "disabled":
            shutil.rmtree(logs, ignore_errors=True)
