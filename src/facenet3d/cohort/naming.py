"""Which file has which name in an output folder."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.manifest import Row
from facenet3d.cohort.scan_files import SCAN_FILES
from facenet3d.formats.scans import file_digest
from facenet3d.formats.tables import folded


def _folder_name(name: str) -> str:
    """`name` as a path that stays inside `scans/`, is none of another scan's files, and that Windows keeps as it is."""
    parts = re.sub("[\ud800-\udfff]", "_", name).split("/")
    return "/".join(
        part + "_" if part != part.rstrip(". ") or part.casefold() in ("", *SCAN_FILES) else part for part in parts
    )


def _folded(name: str) -> str:
    """Equal for two names that Windows or macOS takes for one."""
    return "/".join(part.rstrip(". ") for part in folded(name).split("/"))


class Register:
    """`sources` holds each scan's own name with its file."""

    def __init__(self, folder: OutputFolder) -> None:
        self.folder, stored = folder, folder.index()
        self.sources: dict[str, str] = stored.get("sources", {})
        self.has_pseudonyms: bool = stored.get("pseudonyms", False)
        #: The names that `assign` has found again under another file name.
        self.renamed: list[str] = []

    def shown(self, name: str) -> str:
        """The name in the output."""
        return name

    def shown_source(self, name: str) -> str:
        return self.sources[name]

    def shown_rows(self, rows: dict[str, Row]) -> dict[str, Row]:
        """Each scan's row of the manifest, as the output shows it."""
        return rows

    def cleaned(self, row: Row) -> Row:
        """A row of the output, without what must not stand there."""
        return row

    def note_replacement(self, name: str) -> None:
        """Another file now has this one's place."""

    def forget(self, name: str) -> None:
        del self.sources[name]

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
                self.renamed += [name] * (Path(self.sources[name]).name != path.name)
            else:
                choices = (wanted + (f"-{k}" if k > 1 else "") for k in count(1))
                taken.add(_folded(name := next(each for each in choices if _folded(each) not in taken)))
            names[str(path)], self.sources[name] = name, str(path)
        return [names[str(path)] for path, _ in scans]

    def save(self, model: dict[str, Any] | None) -> None:
        """`model` is the user's own that this run has, for the next."""
        sources = dict(sorted((self.shown(name), self.shown_source(name)) for name in self.sources))
        self.folder.save_index({"sources": sources, "pseudonyms": self.has_pseudonyms, "model": model})
