"""Replacing a file that someone may have edited, or that someone else has written."""

import hashlib
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.documents import DamagedError, document_bytes, read_document


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class WrittenFiles:
    """Knows the digest of each file as a command last wrote it into a folder. The command may add `notes`."""

    def __init__(self, folder: Path, command: str) -> None:
        self.folder, self._path, self.notes = folder, folder / f".written-by-{command}.json", dict[str, Any]()
        with suppress(DamagedError):
            self.notes = read_document(self._path)
        self.digests: dict[str, str] = self.notes.setdefault("digests", {})

    def is_as_written(self, name: str) -> bool:
        return (self.folder / name).is_file() and _digest(self.folder / name) == self.digests.get(name)

    def keep_copy(self, name: str) -> None:
        path = self.folder / name
        copy = self.folder / "edited" / f"{path.stem}-{_digest(path)[:8]}{path.suffix}"
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(path, copy)
        print(
            f"{path} was edited, or is not this command's, and is now replaced. It is kept as {copy}", file=sys.stderr
        )

    @contextmanager
    def replacing(self, names: Iterable[str]) -> Iterator[None]:
        """Around the writing of these files. One whose digest is not known counts as unedited."""
        for name in names:
            if name in self.digests and (self.folder / name).is_file() and not self.is_as_written(name):
                self.keep_copy(name)
        yield
        self.digests |= {name: _digest(self.folder / name) for name in names}
        write_atomically(self._path, document_bytes(self.notes))


def write_report(folder: Path, command: str, name: str, content: bytes) -> None:
    """Into a folder that may hold anything."""
    folder.mkdir(parents=True, exist_ok=True)
    written = WrittenFiles(folder, command)
    written.digests.setdefault(name, "")
    with written.replacing([name]):
        write_atomically(folder / name, content)
