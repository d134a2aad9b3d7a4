"""`OUT/model`: it is made elsewhere and appears only when it is whole, and what earlier runs trained stays in it."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from facenet3d.core.errors import UsageError
from facenet3d.models import bundle

MODEL = "model"
_UNFINISHED, _FINISHED, _EARLIER = ".unfinished", ".finished", "earlier_models"
#: The entries of `bundle.json` that go with a part.
_METADATA_OF = {"landmarker": ("calibration", "definitions"), "ranker": ("severity_source",)}


def _is_trained(folder: Path, part: str) -> bool:
    own, shipped = bundle.load_metadata(folder), bundle.load_metadata(bundle.SHIPPED)
    metadata_differs = any(getattr(own, name) != getattr(shipped, name) for name in _METADATA_OF.get(part, ()))
    return metadata_differs or not bundle.is_shipped(folder, part)


def _add_trained_parts(earlier: Path, new: Path) -> None:
    """Unless the new bundle has a trained one already."""
    try:
        metadata = bundle.Bundle.load(earlier, torch.device("cpu")).metadata
    except UsageError as error:
        print(f"Nothing is taken over from an earlier run: {error}", file=sys.stderr)
        return
    parts = [part for part in bundle.parts_in(earlier) if _is_trained(earlier, part) and not _is_trained(new, part)]
    bundle.copy_parts(earlier, new, parts)
    taken = {name: getattr(metadata, name) for part in parts for name in _METADATA_OF.get(part, ())}
    bundle.save_metadata(new, replace(bundle.load_metadata(new), **taken))


def _files(folder: Path) -> dict[str, bytes | None]:
    return {path.name: path.read_bytes() if path.is_file() else None for path in folder.iterdir()}


def _publish(out: Path) -> None:
    """A run that is killed in the middle of this leaves the rest to the next."""
    finished, model = out / _FINISHED, out / MODEL
    if not finished.exists():
        return
    if model.is_dir() and _files(model) == _files(finished):
        shutil.rmtree(finished.rename(out / _UNFINISHED))
        return
    if model.exists():
        (out / _EARLIER).mkdir(exist_ok=True)
        kept = model.rename(next(path for k in count(1) if not (path := out / _EARLIER / str(k)).exists()))
        print(f"The bundle that was in {model} is kept as {kept}", file=sys.stderr)
    finished.rename(model)


@contextmanager
def new_bundle(out: Path, sources: Sequence[Path]) -> Iterator[Path]:
    """The folder to train into. It begins as the shipped bundle, with the trained parts of the `sources`."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock").acquire(timeout=0)
    except Timeout:
        raise UsageError(f"another run is writing to {out}") from None
    with lock:
        shutil.rmtree(new := out / _UNFINISHED, ignore_errors=True)
        _publish(out)
        try:
            bundle.copy_bundle(bundle.SHIPPED, new)
            for source in filter(Path.exists, sources):
                _add_trained_parts(source, new)
            yield new
            new.rename(out / _FINISHED)
        finally:
            shutil.rmtree(new, ignore_errors=True)
        _publish(out)
