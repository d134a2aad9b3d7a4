"""The tables in an output folder are written again and again, and people edit them in a spreadsheet in between."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from facenet3d.cohort.manifest import Row
from facenet3d.cohort.records import COHORT_COLUMNS, WORKSPACE_COLUMNS, Record
from facenet3d.core.errors import UsageError
from facenet3d.formats.edited import WrittenFiles
from facenet3d.formats.tables import Names, read_table, unguarded

COHORT_TABLE = "cohort.csv"
_OF_THE_SCAN, _UNREADABLE = ("source", "sha256", "model_version"), "\N{REPLACEMENT CHARACTER}"


class LastCohortTable:
    """The cohort table as it lies in the folder. `problem` tells of what could not be read."""

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self.problem, rows, known = "", [], Names(names)
        if (folder / COHORT_TABLE).exists():
            try:
                rows = read_table(folder / COHORT_TABLE, ["scan"], errors="replace")
            except UsageError as error:
                self.problem = f"{error}, so columns that were added to it are not carried over"
        #: Those of a manifest, and those that someone has added.
        self.other_columns = [c for c in (rows[0] if rows else ()) if c not in COHORT_COLUMNS + WORKSPACE_COLUMNS]
        self._by_name, self._by_file = dict[str | None, Row](), dict[str | None, Row]()
        for whole in rows:
            row = {key: unguarded(whole[key]) for key in (*_OF_THE_SCAN, *self.other_columns) if key in whole}
            self._by_file.setdefault(row.get("sha256") or "", row)
            with suppress(UsageError):
                self._by_name[known.meant_by(whole["scan"])] = row
        if any(_UNREADABLE in column + row[column] for row in rows for column in self.other_columns):
            self.problem = f"{folder / COHORT_TABLE} was not saved as UTF-8, so its accents are lost"

    def row(self, name: str) -> Row:
        return self._by_name.get(name, {})

    def cells(self, record: Record, columns: Iterable[str]) -> Row:
        """What is entered for this file, also if a spreadsheet has made a date of its name, or it has another name."""
        row = self.row(record["scan"])
        if not row or row.get("sha256", "") not in ("", record["sha256"]):
            row = self._by_file.get(record["sha256"], {})
        return {column: row[column] for column in columns if row.get(column)}


def written_tables(folder: Path) -> WrittenFiles:
    """Its notes say which of the cohort table's columns are a manifest's, and which someone has added."""
    return WrittenFiles(folder, "analyze")
