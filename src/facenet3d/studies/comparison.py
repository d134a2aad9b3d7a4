"""`facenet3d compare`: pairs of scans before and after."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from facenet3d.cohort.corrected import current_record, current_result, is_usable, pipeline_of
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.records import Record
from facenet3d.errors import UsageError
from facenet3d.formats.ply import ply_bytes
from facenet3d.formats.scans import MESH_SUFFIXES
from facenet3d.formats.tables import Names, numbers, read_table, rows_bytes
from facenet3d.measures.catalogue import MEASURES
from facenet3d.report.pages import render
from facenet3d.report.pictures import map_picture
from facenet3d.studies.own_folder import OwnFolder
from facenet3d.studies.paired import UNSIGNED, changes, paired_means, surgery_tables
from facenet3d.studies.surface_change import surface_change

_WHEN = ("before", "after")
_SCALE_MM = 6


def _pairs(folder: OutputFolder, path: Path) -> list[tuple[str, Record, Record]]:
    rows, names = read_table(path, ["subject", *_WHEN]), Names(folder.names())
    if not rows:
        raise UsageError(f"{path} lists no pair")

    def record(cell: str) -> Record:
        stem = cell[:-4] if cell.lower().endswith(MESH_SUFFIXES) else cell
        if not (name := names.meant_by(cell) or names.meant_by(stem)) or not (found := current_record(folder, name)):
            raise UsageError(f"{path} names the scan {cell!r}, which is not in {folder.path / 'cohort.csv'}")
        return found

    if not all(row["subject"] for row in rows):
        raise UsageError(f"{path} has a row without a subject")
    with folder.locked():
        return [(row["subject"], record(row["before"]), record(row["after"])) for row in rows]


def _measures(before: Record, after: Record) -> tuple[dict[str, Any], list[str]]:
    row, notes = changes(*(each["measures"] | {"severity": each["severity"]} for each in (before, after))), []
    for when, record in zip(_WHEN, (before, after), strict=True):
        if not is_usable(record):
            notes.append(
                f"{when}: {record.get('workspace_decision') or record['status']}"
                + f" ({record['reason']})" * bool(record["reason"])
            )
    if before["model_version"] != after["model_version"] and row["severity_change"] is not None:
        row["severity_change"] = None
        notes.append("severities of different models are not subtracted: analyse both scans with one")
    return row, notes


def _surface(folder: OutputFolder, out: OwnFolder, stem: str, before: Record, after: Record) -> dict[str, Any] | str:
    """The columns of the map that it writes, or why there is none."""
    old, new = (current_result(folder, each) for each in (before, after))
    if not (old.surfaces and new.surfaces and old.mm_per_unit and new.mm_per_unit):
        return "no map: it needs both scans' meshes, in a known unit"
    bundle = pipeline_of(after).bundle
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
    pairs = _pairs(folder, pairs_path)
    ranks = numbers(
        results / "cohort.csv",
        [b["manifest"].get("rank") or a["manifest"].get("rank", "") for _, b, a in pairs],
        whole=True,
    )
    out, rows = OwnFolder(out_path, "compare"), []
    for number, ((subject, before, after), rank) in enumerate(zip(pairs, ranks, strict=True), 1):
        measured, notes = _measures(before, after)
        if isinstance(surface := _surface(folder, out, f"pair{number}", before, after), str):
            notes, surface = [*notes, surface], {}
        # A folder with pseudonyms keeps them here too.
        subject = subject if before["source"] else before["manifest"].get("subject", f"pair{number}")
        about = {"subject": subject, "before": before["scan"], "after": after["scan"], "rank": rank}
        rows.append(
            about
            | {"in_statistics": is_usable(before) and is_usable(after), "note": "; ".join(notes)}
            | measured
            | surface
        )
        if notes:
            print(f"{subject!r}: {rows[-1]['note']}", file=sys.stderr)

    counted = [row for row in rows if row["in_statistics"]]
    # Nor are severities of different models averaged.
    one_model = (
        len(
            {
                before["model_version"]
                for (_, before, _), row in zip(pairs, rows, strict=True)
                if row["in_statistics"] and row["severity_change"] is not None
            }
        )
        < 2
    )
    every = {name: name for name in (*MEASURES, *UNSIGNED, *["severity"] * one_model)}
    tables = [*surgery_tables(counted), paired_means("all_measures", "Every measure before and after", counted, every)]
    out.write("changes.csv", rows_bytes(rows))
    for table in tables:
        out.write(f"{table.name}.csv", table.csv())
    out.write("index.html", render("comparison.html", rows=rows, tables=tables, counted=len(counted)))
    print(f"{len(rows)} pairs, {len(counted)} of them in the statistics")
    print(f"Report: {(out_path / 'index.html').resolve().as_uri()}")
    return int(any(each["status"] == "failed" for _, *records in pairs for each in records))
