"""Replacing the files of a folder all together.

They are first written elsewhere. Renaming that place commits them, and if the program then dies, whoever next
holds the output folder's lock finishes the move. So a full disk or a kill leaves the old result or the new one.
"""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path

from facenet3d.cohort.scan_files import RECORD, Files

_WRITING, _COMMITTED, _PLAN = ".writing", ".committed", ".plan"


def finish(root: Path) -> None:
    if (plan := root / _COMMITTED / _PLAN).exists():
        relative, removed = json.loads(plan.read_bytes())
        folder, files = root / relative, sorted(plan.parent.iterdir(), key=lambda path: path.name == RECORD)
        if not folder.resolve().is_relative_to(root.resolve()) or any(Path(name).name != name for name in removed):
            raise OSError(f"{plan} or {folder} leads out of the output folder")
        if any(path.name == RECORD for path in files):
            folder.mkdir(parents=True, exist_ok=True)
            # Until the record is back, nothing takes this folder for a result.
            for name in (RECORD, *removed):
                (folder / name).unlink(missing_ok=True)
            for path in files:
                if path != plan:
                    path.replace(folder / path.name)
    for name in (_COMMITTED, _WRITING):
        shutil.rmtree(root / name, ignore_errors=True)


def commit(root: Path, folder: Path, files: Files, removed: Iterable[str] = ()) -> None:
    """`files` include the record."""
    plan = json.dumps([folder.relative_to(root).as_posix(), list(removed)]).encode()
    try:
        (root / _WRITING).mkdir()
        for name, content in (files | {_PLAN: plan}).items():
            (root / _WRITING / name).write_bytes(content)
        folder.mkdir(parents=True, exist_ok=True)
        (root / _WRITING).rename(root / _COMMITTED)
    finally:
        finish(root)
