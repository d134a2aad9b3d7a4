"""`facenet3d compare`: pairs of scans before and after."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from facenet3d.cohort.corrected import current_result
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.kept_models import pipeline_of
from facenet3d.cohort.records import Record
from facenet3d.formats.ply import ply_bytes
from facenet3d.formats.tables import numbers, rows_bytes
from facenet3d.report.pages import render
from facenet3d.report.pictures import map_picture
from facenet3d.stages.measures.catalogue import MEASURES, mirrored, with_ratios_for
from facenet3d.studies.estimates import Table
from facenet3d.studies.own_folder import OwnFolder
from facenet3d.studies.paired import UNSIGNED, changes, paired_means, surgery_tables
from facenet3d.studies.pairs import Pair, read_pairs
from facenet3d.studies.surface_change import surface_change

_SCALE_MM = 6
_TWO_MODELS = "severities of different models are not subtracted: analyse both scans with one"


def _has_one_model(pair: Pair) -> bool:
    return pair.before["model_version"] == pair.after["model_version"]


def _changes(pair: Pair, as_right_cleft: bool = False) -> dict[str, float | None]:
    before, after = (
        with_ratios_for(each["measures"], each["cleft_side"], pair.cleft_side) | {"severity": each["severity"]}
        for each in (pair.before, pair.after)
    )
    if as_right_cleft and pair.cleft_side == "left":
        before, after = mirrored(before), mirrored(after)
    return changes(before, after) | ({} if _has_one_model(pair) else {"severity_change": None})


def _tables(counted: list[tuple[Pair, float | None]]) -> list[Table]:
    rows = [{"subject": pair.subject, "rank": rank} | _changes(pair, as_right_cleft=True) for pair, rank in counted]
    every = {name: name for name in (*MEASURES, *UNSIGNED)}
    if len({pair.before["model_version"] for pair, _ in counted if _has_one_model(pair)}) < 2:
        every["severity"] = "severity"
    else:
        print("Severities of different models are not averaged: analyse all the scans with one.", file=sys.stderr)
    title = "Every measure before and after, as if each unilateral cleft were on the right"
    return [*surgery_tables(rows), paired_means("all_measures", title, rows, every)]


def _surface(folder: OutputFolder, out: OwnFolder, stem: str, before: Record, after: Record) -> dict[str, Any] | str:
    """The columns of the map that it writes, or why there is none."""
    old, new = (current_result(folder, each) for each in (before, after))
    if not (old.surfaces and new.surfaces and old.mm_per_unit and new.mm_per_unit):
        return "no map: it needs both scans' meshes, in a known unit"
    bundle = pipeline_of(folder, after).bundle
    if len({old.template_version, new.template_version, bundle.template_version}) > 1:
        return "no map: the scans have different templates"
    if not (change := surface_change(old, new, bundle.template)):
        return "no map: the scans share too little unoperated skin"
    sheet, moved = new.surfaces.registered, np.linalg.norm(change.shift, axis=1)
    values = {"on_surface": np.isfinite(moved), "change_mm": moved, "outward_mm": change.outward}
    values |= {f"d{axis}_mm": each for axis, each in zip("xyz", change.shift.T, strict=True)}
    out.write(
        f"maps/{stem}.ply", ply_bytes(sheet.vertices, sheet.faces, "facenet3d face frame of the later scan, mm", values)
    )
    out.write(f"maps/{stem}_moved.jpg", map_picture(sheet, new.surfaces.face_width, moved, _SCALE_MM, "mm"))
    out.write(
        f"maps/{stem}_outward.jpg",
        map_picture(sheet, new.surfaces.face_width, change.outward, _SCALE_MM, "mm", signed=True),
    )
    tip = None if change.tip_shift is None else round(float(np.linalg.norm(change.tip_shift)), 3)
    return {
        "growth_ratio": round(change.growth, 4),
        "alignment_mm": round(change.residual_mm, 3),
        "tip_moved_mm": tip,
        "map": f"maps/{stem}",
    }


def compare(results: Path, pairs_path: Path, out_path: Path) -> int:
    """1 if a scan of some pair has failed."""
    folder = OutputFolder.existing(results)
    pairs = read_pairs(folder, pairs_path)
    ranks = numbers(
        results / "cohort.csv",
        [pair.before["manifest"].get("rank") or pair.after["manifest"].get("rank", "") for pair in pairs],
        whole=True,
    )
    out, rows = OwnFolder(out_path, "compare"), []
    counted = [(pair, rank) for pair, rank in zip(pairs, ranks, strict=True) if not pair.faults]
    pairs_of = Counter(pair.subject for pair, _ in counted)
    for number, (pair, rank) in enumerate(zip(pairs, ranks, strict=True), 1):
        before, after, notes = pair.before, pair.after, [*pair.faults, *pair.doubts()]
        if not pair.faults and pairs_of[pair.subject] > 1:
            notes.append(f"the statistics take the mean of this subject's {pairs_of[pair.subject]} pairs")
        if not _has_one_model(pair) and None not in (before["severity"], after["severity"]):
            notes.append(_TWO_MODELS)
        if isinstance(surface := _surface(folder, out, f"pair{number}", before, after), str):
            notes, surface = [*notes, surface], {}
        about = {"subject": pair.subject, "before": before["scan"], "after": after["scan"], "rank": rank}
        about |= {"in_statistics": not pair.faults, "note": "; ".join(notes)}
        rows.append(about | _changes(pair) | {"cleft_side": pair.cleft_side} | surface)
        if notes:
            print(
                f"Pair {number}, of {pair.subject!r}{', is left out' * bool(pair.faults)}: {about['note']}",
                file=sys.stderr,
            )

    tables = _tables(counted)
    out.write("changes.csv", rows_bytes(rows))
    for table in tables:
        out.write(f"{table.name}.csv", table.csv())
    out.write(
        "index.html", render("comparison.html", rows=rows, tables=tables, counted=len(counted), subjects=len(pairs_of))
    )
    print(f"{len(rows)} pairs, {len(counted)} of them in the statistics, of {len(pairs_of)} subjects")
    print(f"Report: {(out_path / 'index.html').resolve().as_uri()}")
    return int(any(each["status"] == "failed" for pair in pairs for each in (pair.before, pair.after)))
