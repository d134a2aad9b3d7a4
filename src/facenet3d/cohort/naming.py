"""Which file has which name in an output folder, and which pseudonym."""

import re
import secrets
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

from facenet3d.cohort.scan_files import SCAN_FILES
from facenet3d.errors import UsageError
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.documents import document_bytes, read_document
from facenet3d.formats.scans import file_digest
from facenet3d.formats.tables import read_table, table_bytes
from facenet3d.formats.truth import OUTPUT_INDEX

#: The manifest's columns that reach a folder with pseudonyms. Any other could identify someone.
_HARMLESS_COLUMNS = ("age_days", "sex", "group", "timepoint", "recorded_side", "rank")
_KEY_COLUMNS = ("pseudonym", "scan", "source", "subject")


def _folder_name(name: str) -> str:
    """`name` as a path that stays inside `scans/`, is none of another scan's files, and that Windows keeps as it is."""
    parts = re.sub("[\ud800-\udfff]", "_", name).split("/")
    return "/".join(
        part + "_" if part != part.rstrip(". ") or part.casefold() in ("", *SCAN_FILES) else part for part in parts
    )


def _folded(name: str) -> str:
    """Equal for two names that Windows or macOS takes for one."""
    return "/".join(part.rstrip(". ") for part in unicodedata.normalize("NFC", name).casefold().split("/"))


class Register:
    """`sources` holds each scan's own name with its file."""

    def __init__(self, folder: Path) -> None:
        self.index = folder / OUTPUT_INDEX
        stored = read_document(self.index)
        self.sources: dict[str, str] = stored.get("sources", {})
        self.has_pseudonyms: bool = stored.get("pseudonyms", False)

    def shown(self, name: str) -> str:
        """The name in the output."""
        return name

    def shown_source(self, name: str) -> str:
        return self.sources[name]

    def shown_row(self, row: dict[str, str]) -> dict[str, str]:
        return row

    def assign(self, scans: Sequence[tuple[Path, str]], digest_of: Callable[[str], str]) -> list[str]:
        """The lasting name of each file, given the name that it would like.

        A file that was moved or renamed is known by its content: `digest_of` gives that of a name in the output.
        """
        names = {source: name for name, source in self.sources.items()}
        taken = {_folded(name) for name in self.sources}
        newcomers = [(path, _folder_name(wanted)) for path, wanted in scans if str(path) not in names]
        gone: dict[str | None, list[str]] = defaultdict(list)
        for name, source in self.sources.items() if newcomers else ():
            if not Path(source).exists():
                gone[digest_of(self.shown(name))].append(name)
        # Of several files with one content, each gets its own name back before any takes another's.
        for path, wanted in sorted(newcomers, key=lambda each: each[1] not in self.sources):
            if gone and (earlier := gone.get(file_digest(path))):
                earlier.remove(name := wanted if wanted in earlier else earlier[0])
            else:
                choices = (wanted + (f"-{k}" if k > 1 else "") for k in count(1))
                taken.add(_folded(name := next(each for each in choices if _folded(each) not in taken)))
            names[str(path)], self.sources[name] = name, str(path)
        return [names[str(path)] for path, _ in scans]

    def save(self) -> None:
        sources = dict(sorted((self.shown(name), self.shown_source(name)) for name in self.sources))
        write_atomically(self.index, document_bytes({"sources": sources, "pseudonyms": self.has_pseudonyms}, 1))


class PseudonymRegister(Register):
    """The output gets random names. Only the key, which is kept elsewhere, leads back to files and subjects."""

    def __init__(self, folder: Path, key: Path) -> None:
        super().__init__(folder)
        if key.resolve().is_relative_to(folder.resolve()):
            raise UsageError("the pseudonym key must be kept apart from the output: name a file outside --out")
        if not key.parent.is_dir():
            raise UsageError(f"the folder of the pseudonym key, {key.parent}, does not exist")
        if self.sources and not self.has_pseudonyms:
            raise UsageError(f"{folder} already holds real names: choose another --out for pseudonyms")
        rows = read_table(key, _KEY_COLUMNS) if key.exists() else []
        if self.sources.keys() - {row["pseudonym"] for row in rows}:
            raise UsageError(f"{key} is not the key of {folder}")
        self.key, self.has_pseudonyms = key, True
        self._rows = {row["pseudonym"]: row for row in rows}  # with any columns that someone has added
        # Within the key a scan's name is quoted, so that no spreadsheet habit changes it.
        self._scans = {row["scan"][1:-1]: row["pseudonym"] for row in rows if row["source"]}
        self._subjects = {row["subject"][1:-1]: row["pseudonym"] for row in rows if row["subject"]}
        self.sources = {row["scan"][1:-1]: row["source"] for row in rows if row["source"]}

    def shown(self, name: str) -> str:
        return self._scans.setdefault(name, f"scan-{secrets.token_hex(6)}")

    def shown_source(self, name: str) -> str:
        return ""

    def shown_row(self, row: dict[str, str]) -> dict[str, str]:
        shown = {column: value for column, value in row.items() if column in _HARMLESS_COLUMNS}
        if subject := row.get("subject"):
            shown["subject"] = self._subjects.setdefault(subject, f"subject-{secrets.token_hex(6)}")
        return shown

    def save(self) -> None:
        """The key first: a pseudonym without its key would be lost."""
        rows = [
            {"pseudonym": self.shown(name), "scan": f"[{name}]", "source": path} for name, path in self.sources.items()
        ]
        rows += [{"pseudonym": pseudonym, "subject": f"[{subject}]"} for subject, pseudonym in self._subjects.items()]
        rows = [self._rows.get(row["pseudonym"], {}) | row for row in rows]
        columns = dict.fromkeys([*_KEY_COLUMNS, *next(iter(self._rows.values()), {})])
        write_atomically(self.key, table_bytes(list(columns), rows), private=True)
        super().save()
