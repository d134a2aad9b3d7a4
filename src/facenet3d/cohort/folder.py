"""The output folder. Each scan's `result.json` is the truth; the tables and the cohort page are made from them."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from facenet3d.cohort import commits
from facenet3d.cohort.edit_log import EditLog
from facenet3d.cohort.records import Record, is_whole, stand_in, upgraded
from facenet3d.cohort.scan_files import MARKUPS, RECORD, SCAN_FILES, Files
from facenet3d.cohort.written_tables import COHORT_TABLE, LastCohortTable, written_tables
from facenet3d.core.errors import UsageError
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.documents import DamagedError, document_bytes, read_document
from facenet3d.formats.truth import OUTPUT_INDEX

TABLES = (COHORT_TABLE, "landmarks.csv", "measures.csv")
SUMMARIES = (*TABLES, "index.html")
#: The two kinds of result, each in a folder of its name.
AUTOMATIC, CORRECTED = "scans", "corrected"
_REPLACED = "replaced"
# The workspace holds the lock for a moment after each correction.
_PATIENCE_S = 3.0


class BusyError(UsageError):
    """Another run is writing to the folder."""


class ReadOnlyError(UsageError):
    """Nothing can be written to the folder."""


class OutputFolder:
    def __init__(self, path: Path, config_dir: Path | None = None) -> None:
        #: The second has the configs of any stages of the user's own that made its results.
        self.path, self.config_dir = path, config_dir
        self.rankings = EditLog(path / "workspace/rankings.json", keeps_history=False)
        #: What is out of date is then worked out and not stored.
        self.is_read_only = False
        self._last_table: LastCohortTable | None = None

    @classmethod
    def existing(cls, path: Path, config_dir: Path | None = None) -> "OutputFolder":
        if not (folder := cls(path, config_dir)).index():
            raise UsageError(f"{path} is not an output folder of facenet3d analyze")
        return folder

    def _stored_index(self) -> dict[str, Any]:
        with suppress(DamagedError):
            if isinstance((stored := read_document(self.path / OUTPUT_INDEX)).get("sources"), dict):
                return stored
        return {}

    def index(self) -> dict[str, Any]:
        """`facenet3d.json`, or if that is lost, what the results tell of it. Empty for any other folder."""
        if stored := self._stored_index():
            return stored
        names = (
            path.parent.relative_to(self.path / AUTOMATIC).as_posix()
            for path in self.path.glob(f"{AUTOMATIC}/**/{RECORD}")
        )
        sources = {
            name: record["source"] for name in sorted(names) if (record := self.record(name)) and record["scan"] == name
        }
        return {"sources": sources, "pseudonyms": not any(sources.values())} if sources else {}

    def save_index(self, index: dict[str, Any]) -> None:
        write_atomically(self.path / OUTPUT_INDEX, document_bytes(index, 1))

    def names(self) -> list[str]:
        return sorted(self.index().get("sources", ()))

    def has_pseudonyms(self) -> bool:
        return self.index().get("pseudonyms", False)

    @contextmanager
    def locked(self, patience_s: float = _PATIENCE_S) -> Iterator[None]:
        """Against other runs. A folder with someone else's tables or scans is refused."""
        theirs = [name for name in (*SUMMARIES, AUTOMATIC) if (self.path / name).exists()]
        if theirs and not ((self.path / OUTPUT_INDEX).exists() or self.index()):
            raise UsageError(
                f"{self.path} already holds {', '.join(theirs)}, which facenet3d did not write: choose another --out"
            )
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if not os.access(self.path, os.W_OK):
                raise PermissionError(0, "it is read-only")
            lock = FileLock(self.path / ".lock").acquire(timeout=patience_s)
        except Timeout:
            raise BusyError(f"another run is writing to {self.path}") from None
        except OSError as error:
            raise ReadOnlyError(f"{self.path} cannot be written to: {error.strerror}") from error
        with lock:
            commits.finish(self.path)
            self._last_table = None
            if not self._stored_index() and (index := self.index()):
                self.save_index(index)
                print(
                    f"{self.path / OUTPUT_INDEX} was missing or damaged, and is rebuilt from the results",
                    file=sys.stderr,
                )
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        """As `locked`, but a folder that cannot be written to will do."""
        with ExitStack() as stack:
            try:
                stack.enter_context(self.locked())
            except ReadOnlyError:
                self.is_read_only = True
            yield

    def folder_of(self, name: str, kind: str = AUTOMATIC) -> Path:
        if Path(name).anchor or ".." in Path(name).parts:
            raise UsageError(f"{self.path / OUTPUT_INDEX} is damaged: {name!r} is no scan's name")
        return self.path / kind / name

    def holds(self, path: Path) -> bool:
        """Whether it lies inside, links and all."""
        return path.resolve().is_relative_to(self.path.resolve())

    def record(self, name: str, kind: str = AUTOMATIC) -> Record:
        """Empty if there is none, or it is damaged."""
        with suppress(DamagedError):
            if is_whole(stored := read_document(self.folder_of(name, kind) / RECORD)):
                return upgraded(stored)
        return {}

    def record_or_stand_in(self, name: str) -> Record:
        """A result that is lost has a failed record in its place. Empty for a scan that has not been analysed yet."""
        if record := self.record(name):
            return record
        last = self._last_table = self._last_table or LastCohortTable(self.path, self.names())
        is_damaged, row = (self.folder_of(name) / RECORD).exists(), last.row(name)
        if not (is_damaged or row):
            return {}
        added = written_tables(self.path).notes.get("added_columns", ())
        manifest = {column: row[column] for column in last.other_columns if row.get(column) and column not in added}
        return stand_in(
            name, f"its {RECORD} is {'damaged' if is_damaged else 'missing'}: analyse it again", row, manifest
        )

    def edit_log(self, kind: str, sha256: str) -> EditLog:
        """Work is bound to a file's content, so a file that takes another's place inherits none."""
        if not re.fullmatch("[0-9a-f]{64}", sha256):
            raise UsageError(f"a record in {self.path} is damaged: {sha256!r} is no digest")
        return EditLog(self.path / "workspace" / kind / f"{sha256}.json")

    def _keep_edited_markups(self, name: str, kind: str) -> None:
        if (markups := self.folder_of(name, kind) / MARKUPS).exists():
            digest = hashlib.sha256(content := markups.read_bytes()).hexdigest()
            if digest != self.record(name, kind).get("markups_sha256"):
                write_atomically(copy := markups.with_name(f"edited-{digest[:8]}.mrk.json"), content)
                print(f"{markups} may have been edited, and is kept as {copy.name}", file=sys.stderr)

    def write(self, name: str, files: Files, kind: str = AUTOMATIC, whole: bool = True) -> None:
        """Under the lock. A `whole` result takes the place of all of an earlier one's files."""
        if self.is_read_only:
            return
        if whole:
            self._keep_edited_markups(name, kind)
        commits.commit(self.path, self.folder_of(name, kind), files, set(SCAN_FILES) - files.keys() if whole else ())

    def remove_corrected(self, name: str) -> None:
        """Under the lock. The work that it was made from stays in the workspace."""
        if not self.is_read_only and (folder := self.folder_of(name, CORRECTED)).exists():
            self._keep_edited_markups(name, CORRECTED)
            for file in SCAN_FILES:
                (folder / file).unlink(missing_ok=True)

    def set_aside(self, name: str, sha256: str) -> Path:
        """Under the lock. Moves a result out of the cohort, and gives its new place."""
        place = self.folder_of(name, _REPLACED) / sha256[:12]
        for kind, target in ((CORRECTED, place / CORRECTED), (AUTOMATIC, place)):
            # Folders in it are other scans'. The record goes last, so that a stopped run finds the rest again.
            for path in sorted(
                filter(Path.is_file, self.folder_of(name, kind).glob("*")), key=lambda p: p.name == RECORD
            ):
                target.mkdir(parents=True, exist_ok=True)
                path.replace(target / path.name)
            with suppress(OSError):
                self.folder_of(name, kind).rmdir()
        return place
