"""Keeping names and dates out of an output folder."""

import hashlib
import re
import secrets
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.identifiers import may_identify, personal_words
from facenet3d.cohort.manifest import Row
from facenet3d.cohort.naming import Register
from facenet3d.cohort.records import Record
from facenet3d.core.errors import UsageError
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.tables import Names, folded, read_table, table_bytes

#: The manifest's columns that reach the output: checked values, and labels. Any other could identify someone.
_CHECKED, _LABELS = ("age_days", "recorded_side"), ("sex", "group", "timepoint", "rank")
_RANK = re.compile(r"\d{1,5}([.,]\d+)?")
_KEY_COLUMNS = ("pseudonym", "scan", "source", "subject")


def anonymous_source(severity_source: str) -> str:
    """Without the rater's name."""
    if severity_source == "simulated":
        return severity_source
    return "a user's ranking" + (count[0] if (count := re.search(r" of \d+ scans$", severity_source)) else "")


def without_rater(record: Record) -> Record:
    """A record with pseudonyms, which has no `source`, does not say whose ranking its severity follows."""
    if record["source"] or not record["severity_source"]:
        return record
    return record | {"severity_source": anonymous_source(record["severity_source"])}


def rater_in(folder: OutputFolder, name: str, known: list[str]) -> str:
    """The name under which a rater's work is kept. With pseudonyms it is a code, which the real name leads to."""
    if found := Names(known).meant_by(name):
        return found
    return f"rater-{hashlib.sha256(folded(name).encode()).hexdigest()[:6]}" if folder.has_pseudonyms() else name


class PseudonymRegister(Register):
    """The output gets random names. Only the key, which is kept elsewhere, leads back to files and subjects."""

    def __init__(self, folder: OutputFolder, key: Path) -> None:
        super().__init__(folder)
        if folder.holds(key):
            raise UsageError("the pseudonym key must be kept apart from the output: name a file outside --out")
        if not key.parent.is_dir():
            raise UsageError(f"the folder of the pseudonym key, {key.parent}, does not exist")
        if self.sources and not self.has_pseudonyms:
            raise UsageError(f"{folder.path} already holds real names: choose another --out for pseudonyms")
        rows = read_table(key, _KEY_COLUMNS) if key.exists() else []
        if self.sources.keys() - {row["pseudonym"] for row in rows}:
            raise UsageError(f"{key} is not the key of {folder.path}")
        self.key, self.has_pseudonyms, self._withheld = key, True, set[str]()
        self._may_identify: Callable[[str], bool] = partial(may_identify, personal=())
        self._rows = {row["pseudonym"]: row for row in rows}  # with any columns that someone has added
        # Within the key a scan's name is quoted, so that no spreadsheet habit changes it.
        self._scans = {row["scan"][1:-1]: row["pseudonym"] for row in rows if row["source"]}
        self._subjects = {row["subject"][1:-1]: row["pseudonym"] for row in rows if row["subject"]}
        self._spellings = {folded(subject): subject for subject in self._subjects}
        self.sources = {row["scan"][1:-1]: row["source"] for row in rows if row["source"]}

    def shown(self, name: str) -> str:
        return self._scans.setdefault(name, f"scan-{secrets.token_hex(6)}")

    def shown_source(self, name: str) -> str:
        return ""

    def cleaned(self, row: Row) -> Row:
        def identifies(column: str) -> bool:
            return not (column == "rank" and _RANK.fullmatch(row[column])) and self._may_identify(row[column])

        withheld = list(filter(identifies, row.keys() & set(_LABELS)))
        for column in sorted(set(withheld) - self._withheld):
            print(
                f"The manifest's {column} is left empty where it may hold a date or a name: "
                "with pseudonyms, use labels such as preop, and age_days",
                file=sys.stderr,
            )
        self._withheld.update(withheld)
        return row | dict.fromkeys(withheld, "")

    def shown_rows(self, rows: dict[str, Row]) -> dict[str, Row]:
        personal = personal_words({name: row.get("subject", "") for name, row in rows.items()})
        self._may_identify = cache(partial(may_identify, personal=personal))
        return {name: self._shown_row(row) for name, row in rows.items()}

    def _shown_row(self, row: Row) -> Row:
        shown = self.cleaned({column: cell for column, cell in row.items() if column in _CHECKED + _LABELS})
        if subject := row.get("subject"):
            subject = subject if subject in self._subjects else self._spellings.setdefault(folded(subject), subject)
            shown["subject"] = self._subjects.setdefault(subject, f"subject-{secrets.token_hex(6)}")
        return shown

    def note_replacement(self, name: str) -> None:
        """The file may be another child's, so it gets a pseudonym of its own. The key keeps the earlier one."""
        pseudonym = self._scans.pop(name)
        self._rows[pseudonym] |= {"source": "", "former_source": self.sources[name]}

    def forget(self, name: str) -> None:
        self.note_replacement(name)
        super().forget(name)

    def save(self, model: dict[str, Any] | None) -> None:
        """The key first: a pseudonym without its key would be lost."""
        rows = [
            {"pseudonym": self.shown(name), "scan": f"[{name}]", "source": path} for name, path in self.sources.items()
        ]
        rows += [{"pseudonym": pseudonym, "subject": f"[{subject}]"} for subject, pseudonym in self._subjects.items()]
        current = {row["pseudonym"]: self._rows.get(row["pseudonym"], {}) | row for row in rows}
        rows = [*current.values(), *(row for pseudonym, row in self._rows.items() if pseudonym not in current)]
        columns = dict.fromkeys([*_KEY_COLUMNS, *(column for row in rows for column in row)])
        write_atomically(self.key, table_bytes(list(columns), rows), private=True)
        super().save(model)
