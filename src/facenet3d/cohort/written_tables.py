"""The tables in an output folder are written again and again, and people edit them in a spreadsheet in between."""

import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import file_digest
from pathlib import Path
from typing import Any

from facenet3d.cohort.records import COHORT_COLUMNS, WORKSPACE_COLUMNS, Record
from facenet3d.errors import UsageError
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.documents import DamagedError, document_bytes, read_document
from facenet3d.formats.tables import Names, read_table, unguarded

COHORT_TABLE = "cohort.csv"
_NOTES, _EDITED = ".written.json", "edited"
Row = dict[str, str]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


class LastCohortTable:
    """The cohort table as it lies in the folder. It has no rows if it cannot be read; `problem` then says why."""

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self.problem, rows, known = "", [], Names(names)
        if (folder / COHORT_TABLE).exists():
            try:
                rows = read_table(folder / COHORT_TABLE, ["scan"])
            except UsageError as error:
                self.problem = str(error)
        #: Those of a manifest, and those that someone has added.
        self.other_columns = [
            name for name in (rows[0] if rows else ()) if name not in COHORT_COLUMNS + WORKSPACE_COLUMNS
        ]
        self._rows: dict[str, Row] = {}
        for row in rows:
            name = None
            with suppress(UsageError):
                name = known.meant_by(row["scan"])
            # A spreadsheet may have turned the name into a date.
            kept = ("source", "sha256", "model_version", *self.other_columns)
            self._rows[name or row.get("sha256", "")] = {key: unguarded(row[key]) for key in kept if key in row}

    def row(self, name: str) -> Row:
        return self._rows.get(name, {})

    def cells(self, record: Record, columns: Iterable[str]) -> Row:
        """What is entered for this file. One that takes another's place inherits nothing."""
        row = self.row(record["scan"]) or self.row(record["sha256"])
        is_its_own = row.get("sha256", "") in ("", record["sha256"])
        return {column: row[column] for column in columns if row.get(column)} if is_its_own else {}


class WrittenTables:
    """Knows each table's digest as it was written, and which of the cohort table's columns are whose."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.notes = folder, dict[str, Any]()
        with suppress(DamagedError):
            self.notes = read_document(folder / _NOTES)
        self.digests: dict[str, str] = self.notes.setdefault("digests", {})

    def is_as_written(self, name: str) -> bool:
        return (self.folder / name).is_file() and _digest(self.folder / name) == self.digests.get(name)

    def keep_copy(self, name: str) -> None:
        path = self.folder / name
        copy = self.folder / _EDITED / f"{path.stem}-{_digest(path)[:8]}{path.suffix}"
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(path, copy)
        print(f"{path} was edited and is now written anew. The edited one is kept as {copy}", file=sys.stderr)

    @contextmanager
    def replacing(self, names: Iterable[str]) -> Iterator[None]:
        """Under the folder's lock, around the writing of these tables."""
        for name in names:
            if name in self.digests and (self.folder / name).is_file() and not self.is_as_written(name):
                self.keep_copy(name)
        yield
        self.digests |= {name: _digest(self.folder / name) for name in names}
        write_atomically(self.folder / _NOTES, document_bytes(self.notes))
