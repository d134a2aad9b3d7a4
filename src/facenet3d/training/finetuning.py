"""Adapting a bundle to a site's own labelled scans.

What a site does differently is split in two. A constant difference in where it puts a landmark becomes a
`Definition`. The network learns from what is left, mixed with simulated scans so that it forgets no cleft.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from facenet3d import anatomy
from facenet3d.cohort.corrected import current_records, current_result
from facenet3d.cohort.folder import OutputFolder
from facenet3d.errors import UsageError
from facenet3d.evaluation.cases import Case
from facenet3d.evaluation.labelled_folder import LabelledFolder, label_fault, stray_labels
from facenet3d.evaluation.reference import ASTRAY, label_misses
from facenet3d.formats.scans import scan_from_arrays
from facenet3d.formats.tables import Names, folded, read_table
from facenet3d.formats.truth import Truth
from facenet3d.models.facts import Definition
from facenet3d.pipeline import Pipeline
from facenet3d.result import Result
from facenet3d.simulation.noise import vector
from facenet3d.simulation.props import Piece
from facenet3d.training.examples import network_example
from facenet3d.training.loop import Batch

_FEWEST_SUBJECTS, _FEWEST_LABELS = 4, 3
_EXAMPLES, _MOST_PER_SCAN = 1500, 24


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
        raise UsageError(
            f"there are labelled scans of {len(subjects)} subjects, and fine-tuning needs {_FEWEST_SUBJECTS}"
        )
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


@dataclass(frozen=True)
class _SiteScan:
    mesh: Piece
    points: Tensor
    on_scan: Tensor
    cleft_extent: tuple[float, float]


def _site_scan(scan: Labelled, definitions: dict[str, Definition]) -> _SiteScan:
    """The crop with its labels in the network's definitions. An unlabelled point keeps the network's answer."""
    result, truth = scan.result, scan.case.truth
    assert result.surfaces is not None
    found = {name: point / scan.width for name, point in result.face_landmarks.items()}
    labels = {n: p - definitions[n].offset for n, p in scan.labels.items() if n in definitions}
    at = found | labels
    if "sto" in found:
        at["sti"] = found["sto"] - [0, result.quality["mouth_opening"], 0]
    at |= {
        f"lip_{s}": (at[f"cph_{s}"] + at[f"sbal_{s}"]) / 2
        for s in anatomy.SIDES
        if {f"cph_{s}", f"sbal_{s}"} <= at.keys()
    }
    # A point that nobody knows is put outside every view, where it teaches no position.
    points = vector(np.array([at.get(name, (9.0, 9.0, 9.0)) for name in anatomy.POINTS]) * scan.width)
    on_scan = torch.tensor(
        [name in labels or (name in at and result.states.get(name) != "inferred") for name in anatomy.POINTS]
    )
    finding = truth if truth.cleft_type else result
    right, left = (
        max(result.quality[f"cleft_extent_{side}"], 0.1) * finding.has_cleft(side) for side in ("right", "left")
    )
    vertices = vector(result.surfaces.face.vertices)
    mesh = Piece(vertices, torch.from_numpy(result.surfaces.face.faces), torch.zeros(len(vertices)).long())
    return _SiteScan(mesh, points, on_scan, (right, left))


def site_examples(rng: Generator, scans: list[Labelled], definitions: dict[str, Definition]) -> Batch:
    """Each scan from several slightly different poses."""
    repeats = int(np.clip(_EXAMPLES // len(scans), 1, _MOST_PER_SCAN))
    posed = [scan for scan in scans if {anatomy.POINTS[k] for k in anatomy.STABLE} <= scan.result.face_landmarks.keys()]
    examples = [
        network_example(rng, each) for each in (_site_scan(scan, definitions) for scan in posed) for _ in range(repeats)
    ]
    return {key: torch.stack([each[key] for each in examples]) for key in examples[0]}


def error_table(before: list[Labelled], after: list[Labelled]) -> list[dict[str, object]]:
    """For each landmark and for all: the mean error, and the part of it that is the same on every scan."""

    def figures(scans: list[Labelled], name: str) -> tuple[float | None, float | None]:
        misses = np.array([scan.residuals[name] * scan.width for scan in scans if name in scan.residuals])
        return (
            (float(np.linalg.norm(misses, axis=1).mean()), float(np.linalg.norm(misses.mean(0))))
            if len(misses)
            else (None, None)
        )

    columns = ("error_before_mm", "bias_before_mm", "error_after_mm", "bias_after_mm")
    names = dict.fromkeys(name for scan in after for name in scan.residuals)
    table = {name: (*figures(before, name), *figures(after, name)) for name in names}
    shared = np.array([row for row in table.values() if None not in row], float).reshape(-1, len(columns))
    overall = {"mean": tuple(shared.mean(0).tolist())} if len(shared) else {}
    return [{"landmark": name} | dict(zip(columns, row, strict=True)) for name, row in (overall | table).items()]


def without_definitions(pipeline: Pipeline) -> Pipeline:
    return pipeline.with_bundle(replace(pipeline.bundle, facts=replace(pipeline.bundle.facts, definitions={})))
