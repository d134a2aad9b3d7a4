"""The output folder. Each scan's `result.json` is the truth; the tables and the cohort page are made from them."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from facenet3d.cohort.records import (
    COHORT_COLUMNS,
    FORMAT_VERSION,
    LANDMARK_COLUMNS,
    MEASURE_COLUMNS,
    Record,
    cohort_row,
    landmark_rows,
    measure_rows,
    record_of,
)
from facenet3d.errors import ScanError, UsageError
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.landmarks import markups_bytes
from facenet3d.formats.ply import ply_bytes
from facenet3d.formats.scans import ScanFile
from facenet3d.formats.tables import table_bytes
from facenet3d.models.template import TEMPLATE_VERSION
from facenet3d.report.pages import cohort_page, scan_page
from facenet3d.report.pictures import PICTURES, draw_pictures
from facenet3d.result import Result

#: Which file holds which name. It also marks a folder as ours.
INDEX = "facenet3d.json"
RECORD, MESHES, _MARKUPS = "result.json", ("face.ply", "registered.ply"), "landmarks.mrk.json"
_SUMMARIES = ("cohort.csv", "landmarks.csv", "measures.csv", "index.html")
_SCAN_FILES = (RECORD, "index.html", _MARKUPS, *MESHES, *PICTURES)


def _folder_name(name: str) -> str:
    """`name` as a path that stays inside `scans/` and is none of another scan's files."""
    parts = re.sub("[\ud800-\udfff]", "_", name).split("/")
    return "/".join(part + "_" if not part.strip(".") or part.casefold() in _SCAN_FILES else part for part in parts)


def _folded(name: str) -> str:
    """Equal for two names that Windows or macOS takes for one."""
    return "/".join(part.rstrip(". ") for part in unicodedata.normalize("NFC", name).casefold().split("/"))


def _inputs(record: Record) -> tuple:
    """All that a result depends on."""
    settings = {
        key: value for key, value in record["settings"].items() if key not in ("outputs", "device", "batch_size")
    }
    return record["sha256"], record["model_version"], record["facenet3d"], settings


def _mesh_files(result: Result) -> dict[str, bytes]:
    assert result.surfaces is not None
    face, registered = result.surfaces.face, result.surfaces.registered
    frame = f"facenet3d face frame, {'mm' if result.mm_per_unit else 'face widths'}"
    flags = {"on_surface": result.surfaces.on_surface}
    return {
        "face.ply": ply_bytes(face.vertices, face.faces, frame),
        "registered.ply": ply_bytes(
            registered.vertices, registered.faces, f"{frame}, template version {TEMPLATE_VERSION}", flags
        ),
    }


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._sources: dict[str, str] = self._read(path / INDEX)["sources"] if (path / INDEX).exists() else {}

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator["OutputFolder"]:
        """Locks the folder against other runs. A folder with someone else's tables or scans is refused."""
        if not (path / INDEX).exists() and (
            theirs := [name for name in (*_SUMMARIES, "scans") if (path / name).exists()]
        ):
            raise UsageError(
                f"{path} already holds {', '.join(theirs)}, which facenet3d did not write: choose another --out"
            )
        try:
            path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(path / ".lock").acquire(timeout=0)
        except Timeout:
            raise UsageError(f"another run is writing to {path}") from None
        except OSError as error:
            raise UsageError(f"{path} cannot be written to: {error.strerror}") from error
        with lock:
            yield cls(path)

    @staticmethod
    def _read(path: Path) -> dict[str, Any]:
        try:
            content = json.loads(path.read_bytes())
        except ValueError as error:
            raise UsageError(f"{path} is damaged: {error}") from error
        if content["format_version"] > FORMAT_VERSION:
            raise UsageError(f"{path} was written by a newer facenet3d: upgrade to add to it")
        return content

    def _has_moved(self, name: str, path: Path) -> bool:
        """Whether `path` is the file that holds `name`, in a new place."""
        if name not in self._sources or Path(self._sources[name]).exists():
            return False
        try:
            return self._earlier(name).get("sha256") == ScanFile.open(path).sha256
        except ScanError:
            return False

    def assign_names(self, scans: Sequence[tuple[Path, str]]) -> list[str]:
        """The lasting name of each file, given the name that it would like."""
        names = {source: name for name, source in self._sources.items()}
        taken = {_folded(name) for name in self._sources}
        for path, wanted in scans:
            if str(path) not in names:
                choices = (_folder_name(wanted) + (f"-{k}" if k > 1 else "") for k in count(1))
                name = next(each for each in choices if _folded(each) not in taken or self._has_moved(each, path))
                names[str(path)], self._sources[name] = name, str(path)
                taken.add(_folded(name))
        index = {"format_version": FORMAT_VERSION, "sources": self._sources}
        write_atomically(self.path / INDEX, json.dumps(index, indent=1).encode())
        return [names[str(path)] for path, _ in scans]

    def _record(self, name: str) -> Record:
        path = self.path / "scans" / name / RECORD
        return self._read(path) if path.exists() else {}

    def _earlier(self, name: str) -> Record:
        """The record that is about to be replaced; a damaged one is as good as none."""
        try:
            return self._record(name)
        except UsageError:
            return {}

    def earlier_manifest(self, name: str, result: Result) -> dict[str, str]:
        """What earlier manifests said of this scan, unless another file has taken its place."""
        earlier = self._earlier(name)
        return earlier["manifest"] if earlier and result.sha256 in (None, earlier["sha256"]) else {}

    def write_scan(
        self, name: str, result: Result, manifest: dict[str, str], settings: dict[str, Any], tables_only: bool
    ) -> None:
        folder, earlier = self.path / "scans" / name, self._earlier(name)
        record, files, kept = record_of(result, name, self._sources[name], manifest, settings), {}, set()
        if result.status != "failed":
            files[_MARKUPS] = markups_bytes(result.landmarks, result.space)
            record["markups_sha256"] = hashlib.sha256(files[_MARKUPS]).hexdigest()
            if not tables_only:
                files |= _mesh_files(result) | draw_pictures(result)
            elif earlier and _inputs(earlier) == _inputs(record):
                kept = {file for file in (*MESHES, *PICTURES) if (folder / file).exists()}
        record["pictures"] = [file for file in PICTURES if file in files or file in kept]
        files |= {"index.html": scan_page(record), RECORD: json.dumps(record).encode()}

        folder.mkdir(parents=True, exist_ok=True)
        markups = folder / _MARKUPS
        if markups.exists() and (digest := hashlib.sha256(markups.read_bytes()).hexdigest()) != earlier.get(
            "markups_sha256"
        ):
            markups.replace(folder / f"edited-{digest[:8]}.mrk.json")
        for file, content in files.items():
            if file == RECORD:  # It comes last, when nothing of another result is left beside it.
                for stale in set(_SCAN_FILES) - files.keys() - kept:
                    (folder / stale).unlink(missing_ok=True)
            write_atomically(folder / file, content)

    def write_summaries(self) -> None:
        records: list[Record] = [
            record | {"grid": None} for name in sorted(self._sources) if (record := self._record(name))
        ]
        extra = list(dict.fromkeys(column for record in records for column in record["manifest"]))
        cohort = table_bytes([*COHORT_COLUMNS, *extra], map(cohort_row, records))
        landmarks = table_bytes(LANDMARK_COLUMNS, (row for record in records for row in landmark_rows(record)))
        measures = table_bytes(MEASURE_COLUMNS, (row for record in records for row in measure_rows(record)))
        for name, content in zip(_SUMMARIES, (cohort, landmarks, measures, cohort_page(records, extra)), strict=True):
            write_atomically(self.path / name, content)
