"""A labelled folder's cases, without the labels that cannot be their scan's."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from facenet3d import anatomy
from facenet3d.cohort.discovery import find_scans
from facenet3d.errors import ScanError, UsageError
from facenet3d.evaluation.cases import Case
from facenet3d.evaluation.reference import ASTRAY, label_misses
from facenet3d.evaluation.scores import distances_to
from facenet3d.formats.scans import ScanFile
from facenet3d.formats.truth import Truth
from facenet3d.pipeline import Pipeline
from facenet3d.result import Mesh, Result
from facenet3d.settings import Method, Settings

# In face widths. Labels that are this far from our landmarks, and this far from the skin, are not of this scan.
# Labels that lie on the skin may be right and our landmarks wrong, so those stay and count against us.
_FAR_FROM_LANDMARKS, _OFF_THE_SKIN = 0.08, 0.02
_OTHER_SIDE = {name: anatomy.POINTS[anatomy.MIRRORED[k]] for k, name in enumerate(anatomy.LANDMARKS) if "_" in name}


def _from_skin(case: Case, result: Result) -> dict[str, float]:
    """Each label's distance from the whole scan, in face widths."""
    assert result.face_width
    scan, labels = (
        result.in_face_frame(each) for each in (case.scan.vertices, np.array([*case.truth.landmarks.values()]))
    )
    return dict(
        zip(case.truth.landmarks, distances_to(Mesh(scan, case.scan.faces), labels) / result.face_width, strict=True)
    )


def _swapped(labels: dict[str, np.ndarray], misses: dict[str, float], result: Result) -> list[str]:
    """The labels that lie on their partners' landmarks. Of a pair that is labelled, it takes both."""
    crossed = label_misses(result, {_OTHER_SIDE.get(name, name): point for name, point in labels.items()})
    if_swapped = {name: crossed.get(_OTHER_SIDE.get(name, name), np.inf) for name in misses}
    if np.median([min(misses[name], if_swapped[name]) for name in misses]) > _FAR_FROM_LANDMARKS:
        return []
    suspects = [name for name, miss in misses.items() if miss > _FAR_FROM_LANDMARKS and if_swapped[name] < miss / 3]
    return [name for name in suspects if _OTHER_SIDE[name] in suspects or _OTHER_SIDE[name] not in misses]


def _exchanged(labels: dict[str, np.ndarray], misses: dict[str, float], result: Result) -> tuple[str, str] | None:
    """Two far labels that each lie on the other's landmark."""
    for one, other in combinations([name for name, miss in misses.items() if miss > ASTRAY], 2):
        if max(label_misses(result, {one: labels[other], other: labels[one]}).values()) < _FAR_FROM_LANDMARKS:
            return one, other
    return None


def label_fault(case: Case, result: Result) -> str | None:
    """What is wrong with the labels as a whole, if the scan's own result can tell."""
    if not (result.face_width and (misses := label_misses(result, case.truth.landmarks))):
        return None
    if swapped := _swapped(case.truth.landmarks, misses, result):
        return f"its labels {', '.join(swapped)} lie on the other side of the face; _r is the subject's right"
    if exchanged := _exchanged(case.truth.landmarks, misses, result):
        return f"its labels {' and '.join(exchanged)} have each other's places"
    is_far = np.median([*misses.values()]) > _FAR_FROM_LANDMARKS
    if is_far and np.median([*_from_skin(case, result).values()]) > _OFF_THE_SKIN:
        return "its labels do not lie on the scan; they are in another frame or unit, or of another scan"
    return None


def stray_labels(case: Case, result: Result) -> list[str]:
    """The single labels that are nowhere near the scan."""
    if not (result.face_width and case.truth.landmarks):
        return []
    misses = label_misses(result, case.truth.landmarks)
    if misses.keys() == case.truth.landmarks.keys() and max(misses.values()) < ASTRAY:
        return []
    return [name for name, distance in _from_skin(case, result).items() if distance > ASTRAY]


class LabelledFolder:
    """With `settings` the labels are checked: by the default method, so that every variant gets the same cases."""

    def __init__(self, path: Path, settings: Settings | None = None) -> None:
        self.path, self.settings = path, settings
        #: What was left out, and why, by the name of its scan.
        self.left_out: dict[str, str] = {}

    def _leave_out(self, name: str, path: Path, words: str) -> None:
        self.left_out[name] = words
        print(f"\n{path}: {words}", file=sys.stderr)

    def _read(self) -> Iterator[tuple[Path, Case]]:
        first_with: dict[str, tuple[str, str]] = {}
        for found in find_scans([self.path]):
            try:
                scan = (file := ScanFile.open(found.path)).parse(
                    bool(self.settings and self.settings.method.uses_colour)
                )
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
        pipeline = self.settings and Pipeline.of(replace(self.settings, method=Method(), template_mesh=None))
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
