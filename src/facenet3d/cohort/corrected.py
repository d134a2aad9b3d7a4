"""Corrected results. They are derived from an automatic result and its edit log, and made again when either changes."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from facenet3d.cohort.folder import AUTOMATIC, CORRECTED, OutputFolder
from facenet3d.cohort.kept_models import keep_model, pipeline_of, stages_of
from facenet3d.cohort.manifest import with_manifest
from facenet3d.cohort.pseudonyms import without_rater
from facenet3d.cohort.records import RELEASE, Record, record_of
from facenet3d.cohort.scan_files import PAGES, WHOLE_SCAN, listing, record_files, result_files, stored_result
from facenet3d.core.errors import ScanError
from facenet3d.core.result import Plane, Result
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.scans import file_digest
from facenet3d.pipeline.corrections import Corrections, Remeasurer
from facenet3d.report.pages import page_mark, record_pages
from facenet3d.stages.inputs import Annotated

#: The keys of a scan's edit log. A landmark's is its name after the first.
LANDMARK, PLANE, CLEFT, ANCHORS, DECISION = "landmark ", "plane", "cleft", "anchors", "decision"
Values = dict[str, Any]
_FROM_FOLDER = ("scan", "source", "settings", "inputs", "has_meshes", "file_gone")
_LACKS_MODEL = "a corrected severity needs the model that made this result, which was not found: analyse the scan again"


def corrections_of(values: Values) -> Corrections:
    plane, cleft = values.get(PLANE), values.get(CLEFT)
    return Corrections(
        {key.removeprefix(LANDMARK): np.array(value) for key, value in values.items() if key.startswith(LANDMARK)},
        plane and Plane(np.array(plane[:3]), plane[3]),
        cleft and (cleft[0], cleft[1]),
    )


def work_on(folder: OutputFolder, record: Record) -> Values:
    return folder.edit_log("corrections", record["sha256"]).values() if record["sha256"] else {}


def _changes(values: Values) -> Values:
    return {key: value for key, value in values.items() if key != DECISION}


def _decision(values: Values) -> Record:
    return {"workspace_decision": values[DECISION]} if DECISION in values else {}


def _stamp(record: Record, values: Values) -> str:
    inputs = [record[key] for key in ("sha256", "model_version", "inputs", "has_meshes", "manifest", "source")]
    return hashlib.sha256(json.dumps([inputs, _changes(values)], sort_keys=True).encode()).hexdigest()[:16]


def _source_file(record: Record, source: str) -> Path:
    if file_digest(path := Path(source)) != (record["sha256"] or ""):
        raise ScanError("the folder holds no mesh of this scan, and its file is gone or changed: analyse it again")
    return path


def whole_scan(folder: OutputFolder, record: Record, source: str) -> Path:
    """The folder's copy if it has one, and otherwise the scan's own file."""
    copy = folder.folder_of(record["scan"]) / WHOLE_SCAN
    return copy if copy.is_file() else _source_file(record, source)


def uncorrected(folder: OutputFolder, record: Record, anchors: list | None, source: str) -> Result:
    """With its surfaces: the stored result, or one from the scan if the face was pointed out or no mesh is stored."""
    own = record | {"reason": record["own_reason"]}
    if not anchors and (result := stored_result(folder.folder_of(record["scan"]), own)).surfaces:
        return result
    path = whole_scan(folder, record, source) if anchors else _source_file(record, source)
    (result,) = pipeline_of(folder, record)([Annotated(path, anchors=anchors)])
    if not result.surfaces:
        raise ScanError(result.reason)
    return replace(result, sha256=record["sha256"])


def remeasurer_of(folder: OutputFolder, record: Record, anchors: list | None, source: str) -> Remeasurer:
    base, own = uncorrected(folder, record, anchors, source), stages_of(folder, record)
    stages = pipeline_of(folder, record).stages
    if base.model_version == record["model_version"]:
        return Remeasurer(base, own or stages)
    # Another model has analysed the scan anew. Only a scan that had no severity takes that model's.
    return Remeasurer(
        base if record["severity"] is None else replace(base, model_version=record["model_version"]), stages
    )


def corrected_record(record: Record, result: Result, values: Values, remeasurer: Remeasurer) -> Record:
    changed = ", ".join(sorted(key.removeprefix(LANDMARK).replace(ANCHORS, "face") for key in _changes(values)))
    own = record_of(result) | {key: record[key] for key in _FROM_FOLDER if key in record}
    own |= {"stamp": _stamp(record, values), "workspace_corrections": changed, "pictures": []}
    if result.model_version != remeasurer.bundle.version:
        own["own_reason"] = "; ".join(filter(None, [own["own_reason"], _LACKS_MODEL]))
    return without_rater(with_manifest(own, record["manifest"]))


def _made_anew(folder: OutputFolder, record: Record, values: Values, source: str) -> Record:
    remeasurer = remeasurer_of(folder, record, values.get(ANCHORS), source)
    result = remeasurer(corrections_of(values))
    files = result_files(result, folder.is_read_only or not record["has_meshes"])
    corrected = corrected_record(record, result, values, remeasurer) | listing(files)
    if (pipeline := pipeline_of(folder, record)).bundle.version == record["model_version"]:
        keep_model(folder, pipeline)
    folder.write(record["scan"], files | record_files(corrected), CORRECTED)
    return corrected


def _could_be_better(folder: OutputFolder, record: Record, stored: Record) -> bool:
    """Whether a corrected result that has all the corrections is of another release, or was made without its model."""
    if stored["facenet3d"] == RELEASE:
        return _LACKS_MODEL in stored["own_reason"] and bool(stages_of(folder, record))
    return (stored["severity"] is None and record["severity"] is not None) or bool(stages_of(folder, record))


def _corrected(folder: OutputFolder, record: Record, values: Values, source: str) -> Record:
    stored = folder.record(record["scan"], CORRECTED)
    is_current = stored.get("stamp") == _stamp(record, values)
    try:
        if not is_current or _could_be_better(folder, record, stored):
            return _made_anew(folder, record, values, source)
    except ScanError as error:
        if not is_current:
            reason = "; ".join(filter(None, [record["reason"], f"its corrections are kept but not applied: {error}"]))
            return record | {"status": "failed" if record["status"] == "failed" else "review", "reason": reason}
    if stored.get("file_gone") != record.get("file_gone"):
        stored = with_manifest(stored | {"file_gone": record.get("file_gone")}, stored["manifest"])
        folder.write(record["scan"], record_files(stored), CORRECTED, whole=False)
    return stored


def _update_pages(folder: OutputFolder, record: Record, kind: str) -> None:
    """A scan's pages tell of the work on it, which is in no `result.json`."""
    place = folder.folder_of(record["scan"], kind)
    if not folder.is_read_only and not (
        (page := place / PAGES[0]).exists() and page_mark(record).encode() in page.read_bytes()
    ):
        for name, content in reversed(record_pages(record).items()):  # The page that was looked at comes last.
            write_atomically(place / name, content)


def current_record(folder: OutputFolder, name: str, source_of: Callable[[str], str] | None = None) -> Record:
    """Under the lock: the corrected record if there are corrections, and otherwise the automatic one."""
    if not (automatic := folder.record(name)):
        lost = folder.record_or_stand_in(name)
        return lost and lost | _decision(work_on(folder, lost))
    record, values = automatic, work_on(folder, automatic)
    if _changes(values):
        record = _corrected(folder, automatic, values, (source_of and source_of(name)) or automatic["source"])
    else:
        folder.remove_corrected(name)
    decision, is_corrected = _decision(values), "stamp" in record
    if automatic["sha256"] and folder.edit_log("corrections", automatic["sha256"]).path.exists():
        _update_pages(
            folder, (automatic if is_corrected else record) | decision | {"superseded": is_corrected}, AUTOMATIC
        )
    if is_corrected:
        _update_pages(folder, record | decision, CORRECTED)
    return record | decision


def current_records(folder: OutputFolder, source_of: Callable[[str], str] | None = None) -> Iterator[Record]:
    return filter(None, (current_record(folder, name, source_of) for name in folder.names()))


def current_result(folder: OutputFolder, record: Record) -> Result:
    """Of a record from `current_record`."""
    name, kind = record["scan"], CORRECTED if "stamp" in record else AUTOMATIC
    try:
        if kind == CORRECTED and folder.is_read_only and folder.record(name, kind).get("stamp") != record["stamp"]:
            values = work_on(folder, record)
            return remeasurer_of(folder, folder.record(name), values.get(ANCHORS), record["source"])(
                corrections_of(values)
            )
        return stored_result(folder.folder_of(name, kind), record)
    except ScanError as error:
        raise ScanError(f"{name!r}: {error}") from error


def is_usable(record: Record) -> bool:
    """For statistics and training: `ok`, unless someone has decided otherwise."""
    decision = record.get("workspace_decision")
    return record["status"] != "failed" and (decision == "accepted" if decision else record["status"] == "ok")
