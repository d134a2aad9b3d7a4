"""An output folder as the pages see it."""

import asyncio
import json
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from facenet3d.cohort import corrected
from facenet3d.cohort.folder import BusyError, OutputFolder
from facenet3d.cohort.records import Record
from facenet3d.cohort.summaries import write_summaries
from facenet3d.corrections import Remeasurer
from facenet3d.errors import ScanError, UsageError
from facenet3d.report.pictures import portrait
from facenet3d.result import Result
from facenet3d.review.blobs import Blobs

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
        )

    @property
    def need(self) -> tuple:
        """Sorts the scans that most need a look first."""
        return bool(self.decision), _NEED[self.status], -self.doubt, self.name


class Workspace:
    def __init__(self, path: Path) -> None:
        self.folder, self.blobs = OutputFolder.existing(path), Blobs()
        self.entries: dict[int, Entry] = {}
        self._numbers: dict[str, int] = {}
        # What a person waits for has a thread of its own, ahead of tables and thumbnails.
        self._worker, self._writer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._timer: asyncio.TimerHandle | None = None
        self._remeasurer = lru_cache(_OPEN_SCANS)(self._prepare)
        self._portrait = lru_cache(_PORTRAITS)(self._draw_portrait)
        if not self.write_tables():
            for name in self.folder.names():
                self._note(self.folder.record(name))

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
        base = corrected.uncorrected(self.folder, record, json.loads(anchors), record["source"])
        return Remeasurer(base, corrected.pipeline_of(record).bundle)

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
        except BusyError:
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

    def changed(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_QUIET_S, self.in_background, self.write_tables)

    def close(self) -> None:
        self._writer.shutdown(cancel_futures=True)
        if self._timer:
            self.write_tables()
