"""The output folder. Each scan's `result.json` is the truth; the tables and the cohort page are made from them."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from facenet3d.cohort import commits
from facenet3d.cohort.ledger import Ledger
from facenet3d.cohort.records import Record, upgraded
from facenet3d.cohort.scan_files import MARKUPS, RECORD, SCAN_FILES, Files
from facenet3d.errors import UsageError
from facenet3d.formats.documents import DamagedError, read_document
from facenet3d.formats.truth import OUTPUT_INDEX

SUMMARIES = ("cohort.csv", "landmarks.csv", "measures.csv", "index.html")
#: The two kinds of result, each in a folder of its name.
AUTOMATIC, CORRECTED = "scans", "corrected"
# The workspace holds the lock for a moment after each correction.
_PATIENCE_S = 3.0


class BusyError(UsageError):
    """Another run is writing to the folder."""


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.rankings = Ledger(path / "workspace/rankings.json", keeps_history=False)

    @classmethod
    def existing(cls, path: Path) -> "OutputFolder":
        if not (path / OUTPUT_INDEX).is_file():
            raise UsageError(f"{path} is not an output folder of facenet3d analyze")
        return cls(path)

    @contextmanager
    def locked(self, patience_s: float = _PATIENCE_S) -> Iterator[None]:
        """Against other runs. A folder with someone else's tables or scans is refused."""
        theirs = [name for name in (*SUMMARIES, AUTOMATIC) if (self.path / name).exists()]
        if theirs and not (self.path / OUTPUT_INDEX).exists():
            raise UsageError(
                f"{self.path} already holds {', '.join(theirs)}, which facenet3d did not write: choose another --out"
            )
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock").acquire(timeout=patience_s)
        except Timeout:
            raise BusyError(f"another run is writing to {self.path}") from None
        except OSError as error:
            raise UsageError(f"{self.path} cannot be written to: {error.strerror}") from error
        with lock:
            commits.finish(self.path)
            yield

    def names(self) -> list[str]:
        return sorted(read_document(self.path / OUTPUT_INDEX).get("sources", ()))

    def folder_of(self, name: str, kind: str = AUTOMATIC) -> Path:
        if Path(name).anchor or ".." in Path(name).parts:
            raise UsageError(f"{self.path / OUTPUT_INDEX} is damaged: {name!r} is no scan's name")
        return self.path / kind / name

    def holds(self, path: Path) -> bool:
        """Whether it lies inside, links and all."""
        return path.resolve().is_relative_to(self.path.resolve())

    def record(self, name: str, kind: str = AUTOMATIC) -> Record:
        """Empty if there is none. A damaged one is as good as none, and the next run replaces it."""
        try:
            return upgraded(read_document(self.folder_of(name, kind) / RECORD))
        except DamagedError:
            return {}

    def ledger(self, kind: str, sha256: str) -> Ledger:
        """Work is bound to a file's content, so a file that takes another's place inherits none."""
        if not re.fullmatch("[0-9a-f]{64}", sha256):
            raise UsageError(f"a record in {self.path} is damaged: {sha256!r} is no digest")
        return Ledger(self.path / "workspace" / kind / f"{sha256}.json")

    def write(self, name: str, files: Files, kind: str = AUTOMATIC, whole: bool = True) -> None:
        """Under the lock. A `whole` result takes the place of all of an earlier one's files."""
        folder = self.folder_of(name, kind)
        if whole and (markups := folder / MARKUPS).exists():
            digest = hashlib.sha256(content := markups.read_bytes()).hexdigest()
            if digest != self.record(name, kind).get("markups_sha256"):
                files = files | {f"edited-{digest[:8]}.mrk.json": content}
        commits.commit(self.path, folder, files, set(SCAN_FILES) - files.keys() if whole else ())
