"""A labelled folder's cases, without the labels that cannot be their scan's."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from facenet3d.cohort.discovery import find_scans
from facenet3d.core.errors import ScanError, UsageError
from facenet3d.core.result import Result
from facenet3d.data.cases import Case
from facenet3d.data.label_checks import ASTRAY, label_fault, label_misses, stray_labels
from facenet3d.formats.scans import ScanFile
from facenet3d.formats.truth import Truth
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.settings.analysis import Settings


class LabelledFolder:
    """With `settings` the labels are checked: by the default method, so that every variant gets the same cases."""

    def __init__(self, path: Path, settings: Settings | None = None, colour: bool = False) -> None:
        self.path, self.settings, self.colour = path, settings, colour
        #: What was left out, and why, by the name of its scan.
        self.left_out: dict[str, str] = {}

    def _leave_out(self, name: str, path: Path, words: str) -> None:
        self.left_out[name] = words
        print(f"\n{path}: {words}", file=sys.stderr)

    def _read(self) -> Iterator[tuple[Path, Case]]:
        first_with: dict[str, tuple[str, str]] = {}
        for found in find_scans([self.path]):
            try:
                scan = (file := ScanFile.open(found.path)).parse(self.colour)
            except ScanError as error:
                self._leave_out(found.name, found.path, f"left out, since {error}")
                continue
            try:
                case = Case(found.name, scan, Truth.read_beside(found.path, scan.space))
            except UsageError as error:
                # An error that comes twice is in a table for the whole folder.
                if not self.settings or (words := f"left out, since {error}") in self.left_out.values():
                    raise
                self._leave_out(found.name, found.path, words)
                continue
            name, subject = first_with.setdefault(file.sha256, (case.name, case.subject))
            if name != case.name:
                print(f"\n{found.path} is a copy of {name!r}, so both count as one subject", file=sys.stderr)
                case = replace(case, truth=replace(case.truth, subject=subject))
            yield found.path, case

    def _checked(self, path: Path, case: Case, result: Result) -> Case | None:
        if fault := label_fault(case, result):
            self._leave_out(case.name, path, f"left out, since {fault}")
            return None
        if stray := stray_labels(case, result):
            self._leave_out(case.name, path, f"labels that are far from the scan are left out: {', '.join(stray)}")
        labels = {name: point for name, point in case.truth.landmarks.items() if name not in stray}
        if result.face_width and (far := [n for n, miss in label_misses(result, labels).items() if miss > ASTRAY]):
            print(
                f"\n{path}: these labels are far from our landmarks, and still count: {', '.join(far)}", file=sys.stderr
            )
        return replace(case, truth=replace(case.truth, landmarks=labels))

    def __iter__(self) -> Iterator[Case]:
        pipeline = self.settings and Pipeline.of(self.settings.as_shipped())
        kept, unlabelled = 0, []
        for path, read in self._read():
            if not read.truth.landmarks:
                unlabelled.append(read.name)
            if case := self._checked(path, read, *pipeline([read.scan])) if pipeline and read.truth.landmarks else read:
                kept += 1
                yield case
        if not kept:
            raise UsageError(f"every scan in {self.path} was left out")
        if 0 < len(unlabelled) < kept:
            print(f"\nNo landmarks were found beside {', '.join(map(repr, unlabelled))}", file=sys.stderr)
