"""An output folder as the pages see it."""

import asyncio
import json
import re
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from facenet3d.cohort import corrected
from facenet3d.cohort.folder import BusyError, OutputFolder, ReadOnlyError
from facenet3d.cohort.records import Record
from facenet3d.cohort.summaries import write_summaries
from facenet3d.cohort.written_tables import COHORT_TABLE
from facenet3d.core.errors import ScanError, UsageError
from facenet3d.core.result import Result
from facenet3d.formats.tables import folded
from facenet3d.pipeline.corrections import Remeasurer
from facenet3d.report.pages import shown_status
from facenet3d.report.pictures import portrait
from facenet3d.review.blobs import Blobs
from facenet3d.studies.survey import Table, write_survey_tables

Made = TypeVar("Made")
# The tables are written this long after the last change, so that they never hold up the next.
_QUIET_S = 2.0
_OPEN_SCANS, _PORTRAITS = 12, 2000
_NEED = {"failed": 0, "review": 1, "ok": 2}


@dataclass(frozen=True)
class Entry:
    """What the lists show of a scan. `number` is its place in the folder, and stands for it in addresses."""

    number: int
    name: str
    sha256: str | None
    status: str
    reason: str
    cleft: str
    severity: float | None
    doubt: float
    decision: str | None
    corrections: str
    model_version: str
    manifest: str  # its values

    @classmethod
    def of(cls, number: int, record: Record) -> "Entry":
        return cls(
            number,
            record["scan"],
            record["sha256"],
            record["status"],
            record["reason"],
            record["cleft_side"] or record["cleft_type"] or "",
            record["severity"],
            record["quality"].get("landmark_spread") or record["quality"].get("marker_miss") or 0,
            record.get("workspace_decision"),
            record.get("workspace_corrections", ""),
            record["model_version"],
            " ".join(record["manifest"].values()),
        )

    @property
    def shown_status(self) -> str:
        return shown_status({"status": self.status, "workspace_decision": self.decision})

    def matches(self, words: str) -> bool:
        """Each word must start a word of the entry, so that `left` finds no cleft and `male` no female."""
        corrected = self.corrections and f"corrected: {self.corrections}"
        text = folded(f"{self.name} {self.shown_status} {self.reason} {self.cleft} {self.manifest} {corrected}")
        return all(
            re.search(r"(?<![^\W\d_])" * word[0].isalpha() + re.escape(word), text) for word in folded(words).split()
        )

    @property
    def need(self) -> tuple:
        """Sorts the scans that most need a look first."""
        return bool(self.decision), _NEED[self.status], -self.doubt, self.name


class Workspace:
    def __init__(self, path: Path, config_dir: Path | None = None) -> None:
        self.folder, self.blobs = OutputFolder.existing(path, config_dir), Blobs()
        self.entries: dict[int, Entry] = {}
        self._numbers: dict[str, int] = {}
        # What a person waits for has a thread of its own, ahead of tables and thumbnails.
        self._worker, self._writer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._timer: asyncio.TimerHandle | None = None
        self._remeasurer = lru_cache(_OPEN_SCANS)(self._prepare)
        self._portrait = lru_cache(_PORTRAITS)(self._draw_portrait)
        #: When the cohort table that `entries` go with was written.
        self.tables_time: int | None = None
        if not self.write_tables():
            self._read_again()

    def _time_of_tables(self) -> int | None:
        with suppress(OSError):
            return (self.folder.path / COHORT_TABLE).stat().st_mtime_ns
        return None

    async def catch_up(self) -> None:
        """With an analysis that has ended meanwhile."""
        if self._time_of_tables() != self.tables_time:
            await asyncio.get_running_loop().run_in_executor(self._writer, self._read_again)

    def _read_again(self) -> None:
        """It writes nothing, so it needs no lock."""
        time, folder = self._time_of_tables(), OutputFolder(self.folder.path, self.folder.config_dir)
        if time != self.tables_time or not self.entries:
            folder.is_read_only = True
            self._keep_only({self._note(record)["scan"] for record in corrected.current_records(folder)})
            self.tables_time = time

    def _keep_only(self, names: set[str]) -> None:
        self.entries = {number: entry for number, entry in self.entries.copy().items() if entry.name in names}

    def _note(self, record: Record) -> Record:
        if record:
            number = self._numbers.setdefault(record["scan"], len(self._numbers))
            self.entries[number] = Entry.of(number, record)
        return record

    def by_need(self) -> list[Entry]:
        return sorted(self.entries.copy().values(), key=lambda entry: entry.need)

    async def compute(self, function: Callable[..., Made], *arguments: Any) -> Made:
        return await asyncio.get_running_loop().run_in_executor(self._worker, function, *arguments)

    def in_background(self, function: Callable, *arguments: Any) -> None:
        """For work that only saves time later; its errors show when it is asked for."""
        self._writer.submit(function, *arguments)

    def _prepare(self, name: str, anchors: str, *_: object) -> Remeasurer:
        record = self.folder.record(name)
        return corrected.remeasurer_of(self.folder, record, json.loads(anchors), record["source"])

    def remeasurer(self, record: Record, values: corrected.Values) -> Remeasurer:
        anchors = json.dumps(values.get(corrected.ANCHORS))
        return self._remeasurer(record["scan"], anchors, record["sha256"], record["inputs"], record["has_meshes"])

    def result(self, entry: Entry) -> Result:
        """With its corrections."""
        record = self.folder.record(entry.name)
        values = corrected.work_on(self.folder, record)
        return self.remeasurer(record, values)(corrected.corrections_of(values))

    async def portrait(self, entry: Entry) -> bytes:
        """The bare face, with nothing of the model's opinion on it."""
        return await asyncio.get_running_loop().run_in_executor(self._writer, self._portrait, entry.name, entry.sha256)

    def _draw_portrait(self, name: str, _: object) -> bytes:
        record = self.folder.record(name)
        anchors = corrected.work_on(self.folder, record).get(corrected.ANCHORS)
        return portrait(corrected.uncorrected(self.folder, record, anchors, record["source"]))

    def write_tables(self) -> bool:
        """Whether they were written. An analysis that holds the folder applies the corrections itself."""
        try:
            with self.folder.locked(0):
                write_summaries(self.folder, map(self._note, corrected.current_records(self.folder)))
                self._keep_only(set(self.folder.names()))
                self.tables_time = self._time_of_tables()
                write_survey_tables(self.folder)
        except BusyError:
            return False
        except ReadOnlyError as error:
            print(f"facenet3d: {error}. You can look at the scans, but nothing can be saved.", file=sys.stderr)
            return False
        except (UsageError, ScanError, OSError) as error:
            print(f"facenet3d: the work is saved, but the tables could not be written: {error}", file=sys.stderr)
            return False
        return True

    def refresh(self, entry: Entry) -> Record:
        """Writes one scan's corrected files now, and gives its record."""
        with self.folder.locked():
            return self._note(corrected.current_record(self.folder, entry.name))

    async def refreshed(self, entry: Entry) -> Record:
        return await asyncio.get_running_loop().run_in_executor(self._writer, self.refresh, entry)

    async def survey_tables(self) -> tuple[dict[str, tuple[str, Table]], int]:
        def written() -> tuple[dict[str, tuple[str, Table]], int]:
            with self.folder.locked():
                return write_survey_tables(self.folder)

        return await asyncio.get_running_loop().run_in_executor(self._writer, written)

    def changed(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_QUIET_S, self.in_background, self.write_tables)

    def close(self) -> None:
        self._writer.shutdown(cancel_futures=True)
        if self._timer:
            self.write_tables()
