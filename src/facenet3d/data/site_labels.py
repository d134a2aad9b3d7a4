"""A site's own labelled scans, split by subject, and where its landmarks differ from ours by a constant."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from facenet3d.cohort.corrected import current_records, current_result
from facenet3d.cohort.folder import OutputFolder
from facenet3d.core import anatomy
from facenet3d.core.errors import UsageError
from facenet3d.core.result import Result
from facenet3d.data.cases import Case
from facenet3d.data.label_checks import ASTRAY, label_fault, label_misses, stray_labels
from facenet3d.data.labelled_folder import LabelledFolder
from facenet3d.formats.scans import scan_from_arrays
from facenet3d.formats.tables import Names, folded, read_table
from facenet3d.formats.truth import Truth
from facenet3d.models.metadata import Definition
from facenet3d.pipeline.pipeline import Pipeline

_FEWEST_SUBJECTS, _FEWEST_LABELS = 4, 3


@dataclass(frozen=True)
class Labelled:
    """A labelled scan with its automatic result. Positions are in face widths, in the face frame."""

    case: Case
    result: Result

    @property
    def width(self) -> float:
        assert self.result.surfaces is not None
        return self.result.surfaces.face_width

    @property
    def labels(self) -> dict[str, np.ndarray]:
        return {name: self.result.in_face_frame(p) / self.width for name, p in self.case.truth.landmarks.items()}

    @property
    def residuals(self) -> dict[str, np.ndarray]:
        found = self.result.face_landmarks
        return {name: label - found[name] / self.width for name, label in self.labels.items() if name in found}


def analysed(pipeline: Pipeline, cases: Iterable[Case]) -> list[Labelled]:
    """The cases on which the pipeline finds a face of a known size."""
    kept = []
    for case in cases:
        (result,) = pipeline([case.scan])
        if not result.mm_per_unit:
            print(f"{case.name!r} is left out: {result.reason}")
            continue
        if fault := label_fault(case, result):
            raise UsageError(f"{case.name!r} cannot be learnt from: {fault}")
        if stray := stray_labels(case, result):
            raise UsageError(
                f"{case.name!r} cannot be learnt from: its labels {', '.join(stray)} are far from the scan"
            )
        if np.mean([*label_misses(result, case.truth.landmarks).values()] or 0) > ASTRAY:
            print(f"{case.name!r} is left out: the face that was found lies far from its labels")
            continue
        kept.append(Labelled(case, result))
    return kept


def _corrected_cases(folder: OutputFolder) -> Iterator[Case]:
    """The crop of each scan that someone has corrected or accepted. Accepting vouches for the points left alone."""
    with folder.reading():
        records = [
            r for r in current_records(folder) if r.get("workspace_decision", "stamp" in r) in (True, "accepted")
        ]
    for record in records:
        result = current_result(folder, record)
        vouched = ("corrected", "measured") if "workspace_decision" in record else ("corrected",)
        labels = {n: p for n, p in result.landmarks.items() if p is not None and result.states[n] in vouched}
        if not result.surfaces:
            print(f"{record['scan']!r} is left out: it has no face, or was analysed with outputs=tables")
        else:
            crop = scan_from_arrays(result.in_scan_frame(result.surfaces.face.vertices), result.surfaces.face.faces)
            cleft_type = None if result.cleft_type == "undetermined" else result.cleft_type
            yield Case(
                record["scan"],
                crop,
                Truth(labels, None, cleft_type, result.cleft_side, subject=record["manifest"].get("subject")),
            )


def labelled_cases(folder: Path | None, results: Path | None) -> list[Case]:
    cases = [
        *(LabelledFolder(folder) if folder else ()),
        *(_corrected_cases(OutputFolder.existing(results)) if results else ()),
    ]
    return [case for case in cases if case.truth.landmarks]


def split_by_subject(
    cases: list[Case], manifest: Path | None, held_out: float, rng: Generator
) -> tuple[list[Case], list[Case]]:
    """The labelled cases to learn from, and those of other subjects to test on."""
    subject = {case.name: case.subject for case in cases}
    if manifest:
        names = Names(subject)
        known = {names.meant_by(row["scan"]): row["subject"] for row in read_table(manifest, ["scan", "subject"])}
        if missing := [name for name in subject if not known.get(name)]:
            raise UsageError(f"{manifest} gives no subject for {len(missing)} scans, among them {missing[0]!r}")
        subject = {name: folded(known[name]) for name in subject}
    elif not all(case.truth.subject for case in cases):
        print("No manifest was given, so a scan with no known subject counts as a subject of its own.")
    subjects = sorted(set(subject.values()))
    if len(subjects) < _FEWEST_SUBJECTS:
        raise UsageError(f"there are labelled scans of {len(subjects)} subjects, and training needs {_FEWEST_SUBJECTS}")
    tested = set(
        rng.permutation(subjects)[: np.clip(round(held_out * len(subjects)), 1, len(subjects) - _FEWEST_LABELS)]
    )
    return [c for c in cases if subject[c.name] not in tested], [c for c in cases if subject[c.name] in tested]


def fit_definitions(scans: list[Labelled]) -> dict[str, Definition]:
    """From results made without any definitions. A name that is none of ours goes onto the template."""
    definitions = {}
    for name in dict.fromkeys(name for scan in scans for name in scan.labels):
        vertex = None
        if name in anatomy.LANDMARKS:
            offsets = np.array([scan.residuals[name] for scan in scans if name in scan.residuals])
        else:
            sheets = ((scan, scan.result.surfaces) for scan in scans if name in scan.labels)
            offsets = np.array(
                [scan.labels[name] - each.registered.vertices / scan.width for scan, each in sheets if each]
            )
            vertex = int(np.linalg.norm(offsets, axis=2).mean(0).argmin())
            offsets = offsets[:, vertex]
        if len(offsets) < _FEWEST_LABELS:
            print(f"{name!r} is left out: it is labelled on fewer than {_FEWEST_LABELS} training scans")
            continue
        x, y, z = np.median(offsets, 0).round(5).tolist()
        definitions[name] = Definition((x, y, z), vertex)
    return definitions
