"""Corrected results. They are derived from an automatic result and its ledger, and made again when either changes."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from facenet3d.cohort.folder import CORRECTED, OutputFolder
from facenet3d.cohort.manifest import with_manifest
from facenet3d.cohort.records import Record, record_of
from facenet3d.cohort.scan_files import SCAN_FILES, WHOLE_SCAN, listing, record_files, result_files, stored_result
from facenet3d.corrections import Corrections, Remeasurer
from facenet3d.errors import ScanError, UsageError
from facenet3d.formats.scans import file_digest
from facenet3d.inputs import Annotated
from facenet3d.pipeline import Pipeline
from facenet3d.result import Plane, Result
from facenet3d.settings import Settings, compose_config

#: The keys of a scan's ledger. A landmark's is its name after the first.
LANDMARK, PLANE, CLEFT, ANCHORS, DECISION = "landmark ", "plane", "cleft", "anchors", "decision"
Values = dict[str, Any]
_FROM_FOLDER = ("scan", "source", "settings", "inputs", "has_meshes")


def corrections_of(values: Values) -> Corrections:
    plane, cleft = values.get(PLANE), values.get(CLEFT)
    return Corrections(
        {key.removeprefix(LANDMARK): np.array(value) for key, value in values.items() if key.startswith(LANDMARK)},
        plane and Plane(np.array(plane[:3]), plane[3]),
        cleft and (cleft[0], cleft[1]),
    )


@lru_cache(maxsize=2)
def _pipeline(settings: str) -> Pipeline:
    """With the recorded settings on the CPU, or if their files are gone, with the defaults."""
    default = compose_config("analyze", ["device=cpu"])
    stored = {key: value for key, value in json.loads(settings).items() if key not in ("device", "backend", "executor")}
    stored["midplane"] = {"name": "robust"} | stored["midplane"]
    try:
        return Pipeline.of(Settings.of(default | stored))
    except UsageError:
        return Pipeline.of(Settings.of(default | {"units": stored["units"]}))


def pipeline_of(record: Record) -> Pipeline:
    return _pipeline(json.dumps(record["settings"], sort_keys=True))


def work_on(folder: OutputFolder, record: Record) -> Values:
    return folder.ledger("corrections", record["sha256"]).values() if record["sha256"] else {}


def _changes(values: Values) -> Values:
    return {key: value for key, value in values.items() if key != DECISION}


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
    if not anchors and (result := stored_result(folder.folder_of(record["scan"]), record)).surfaces:
        return result
    path = whole_scan(folder, record, source) if anchors else _source_file(record, source)
    (result,) = pipeline_of(record)([Annotated(path, anchors=anchors)])
    if not result.surfaces:
        raise ScanError(result.reason)
    return replace(result, sha256=record["sha256"])


def corrected_record(record: Record, result: Result, values: Values) -> Record:
    changed = ", ".join(sorted(key.removeprefix(LANDMARK).replace(ANCHORS, "face") for key in _changes(values)))
    own = record_of(result) | {key: record[key] for key in _FROM_FOLDER}
    own |= {"stamp": _stamp(record, values), "workspace_corrections": changed, "pictures": []}
    return with_manifest(own, record["manifest"])


def _bring_up_to_date(folder: OutputFolder, record: Record, values: Values, source: str) -> Record:
    try:
        base = uncorrected(folder, record, values.get(ANCHORS), source)
    except ScanError as error:
        reason = "; ".join(filter(None, [record["reason"], f"its corrections are kept but not applied: {error}"]))
        return record | {"status": "failed" if record["status"] == "failed" else "review", "reason": reason}
    result = Remeasurer(base, pipeline_of(record).bundle)(corrections_of(values))
    files = result_files(result, not record["has_meshes"])
    corrected = corrected_record(record, result, values) | listing(files)
    folder.write(record["scan"], files | record_files(corrected), CORRECTED)
    return corrected


def current_record(folder: OutputFolder, name: str, source_of: Callable[[str], str] | None = None) -> Record:
    """Under the lock: the corrected record if there are corrections, and otherwise the automatic one."""
    if not (record := folder.record(name)):
        return record
    values = work_on(folder, record)
    if _changes(values):
        corrected = folder.record(name, CORRECTED)
        if corrected.get("stamp") != _stamp(record, values):
            corrected = _bring_up_to_date(folder, record, values, (source_of and source_of(name)) or record["source"])
        record = corrected
    elif (stale := folder.folder_of(name, CORRECTED)).exists():
        for file in SCAN_FILES:
            (stale / file).unlink(missing_ok=True)
    return record | ({"workspace_decision": values[DECISION]} if DECISION in values else {})


def current_records(folder: OutputFolder, source_of: Callable[[str], str] | None = None) -> Iterator[Record]:
    return filter(None, (current_record(folder, name, source_of) for name in folder.names()))


def current_result(folder: OutputFolder, record: Record) -> Result:
    """Of a record from `current_record`."""
    kind = [CORRECTED] if "stamp" in record else []
    return stored_result(folder.folder_of(record["scan"], *kind), record)


def is_usable(record: Record) -> bool:
    """For statistics and training: `ok`, unless someone has decided otherwise."""
    decision = record.get("workspace_decision")
    return record["status"] != "failed" and (decision == "accepted" if decision else record["status"] == "ok")
