"""An output folder's own copy of each model that made a result in it. Corrections and later runs need nothing else."""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from facenet3d.cohort.discovery import MODELS
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.pseudonyms import anonymous_source
from facenet3d.cohort.records import Record
from facenet3d.errors import UsageError
from facenet3d.formats.landmarks.spreadsheets import landmark_table_bytes
from facenet3d.formats.ply import ply_bytes
from facenet3d.formats.scans import ScanFile
from facenet3d.formats.truth import Truth
from facenet3d.models import bundle, variant_calibration
from facenet3d.overrides import key_of
from facenet3d.pipeline import Pipeline
from facenet3d.settings import Settings, compose_config

_OWN_TEMPLATE = "own_template.ply"


def _copy_template(source: Path, target: Path) -> Path:
    mesh = ScanFile.open(source).parse()
    target.write_bytes(ply_bytes(mesh.vertices, mesh.faces, f"SPACE={mesh.space}", exact=True))
    target.with_suffix(".landmarks.csv").write_bytes(
        landmark_table_bytes(Truth.read_beside(source, mesh.space).landmarks)
    )
    return target


def _remove_raters_name(copy: Path) -> None:
    facts = bundle.load_facts(copy)
    bundle.save_facts(copy, replace(facts, severity_source=anonymous_source(facts.severity_source)))
    for part in bundle.parts_in(copy):
        if part.startswith("ranker_") and not bundle.is_shipped(copy, part):
            bundle.save_part(copy, part, bundle.load_part(copy, part), anonymous_source(bundle.part_note(copy, part)))


def keep_model(folder: OutputFolder, pipeline: Pipeline) -> None:
    """Under the lock. The copy has the parts that the method needs, and any others of the user's own."""
    settings, kept = pipeline.settings, folder.folder_of(pipeline.bundle.version, MODELS)
    if folder.is_read_only or kept.exists():
        return
    source, copy = settings.model or bundle.SHIPPED, kept.with_name(".partial")
    own = [part for part in bundle.parts_in(source) if not bundle.is_shipped(source, part)] if settings.model else []
    shutil.rmtree(copy, ignore_errors=True)
    bundle.copy_parts(source, copy, {*bundle.PARTS, *settings.method.parts, variant_calibration.PART, *own})
    bundle.save_facts(copy, bundle.load_facts(source))
    if folder.has_pseudonyms():
        _remove_raters_name(copy)
    if settings.template_mesh:
        settings = replace(settings, template_mesh=_copy_template(settings.template_mesh, copy / _OWN_TEMPLATE))
    bundle.pin_version(copy, settings.model_choices, pipeline.bundle.version)
    copy.rename(kept)


def _own_model(config: dict[str, Any], version: str, severity_source: str | None) -> dict[str, Any] | None:
    ranker = None if severity_source in (None, "simulated") else config.get("ranker", {}).get("name")
    return {"version": version, "ranker": ranker} if config["model"] else None


def own_model(pipeline: Pipeline) -> dict[str, Any] | None:
    """What the folder's index notes of a model that is not the shipped one."""
    return _own_model(pipeline.settings.config, pipeline.bundle.version, pipeline.bundle.facts.severity_source)


def last_model(folder: OutputFolder) -> tuple[Path, str | None] | None:
    """The user's own bundle that the last run had, and its ranker if that learnt their order."""
    index, places = folder.index(), list[Path]()
    if "model" in index:
        models = [index["model"]] if index["model"] else []
    else:  # The index is rebuilt, or of release 0.2.0.
        records = (
            r for r in map(folder.record, folder.names()) if r and r["settings"]["model"] and r["severity_source"]
        )
        found = {r["model_version"]: (r["settings"], r["severity_source"]) for r in records}
        models = [_own_model(config, version, source) for version, (config, source) in found.items()]
        places = [Path(config["model"]) for config, _ in found.values()]
    if not models:
        return None
    place = next(filter(Path.is_dir, [folder.folder_of(models[0]["version"], MODELS), *places]), None)
    if len(models) > 1 or not place:
        cause = "several models" if len(models) > 1 else "a model that is not where it was"
        raise UsageError(
            f"{folder.path} was analysed with {cause}: "
            "name the one to use with model=DIR, or the shipped one with model=null"
        )
    return place, models[0]["ranker"]


def with_last_model(folder: OutputFolder, overrides: Sequence[str]) -> list[str]:
    """A run that names no model goes on with the last run's, so that a user's own severities are not lost by a slip."""
    named = set(map(key_of, overrides))
    if "model" in named or not (last := last_model(folder)):
        return list(overrides)
    place, ranker = last
    more = [f"model={place}", *([f"ranker={ranker}"] if ranker and not named & {"ranker", "preset"} else [])]
    print(
        f"Going on with the last run's model, {' '.join(more)}. For the shipped one, add model=null.", file=sys.stderr
    )
    return [*overrides, *more]


@lru_cache(maxsize=4)
def _loaded(settings: str) -> Pipeline:
    return Pipeline.of(Settings.of(compose_config("analyze", ["device=cpu"]) | json.loads(settings)))


def _candidates(folder: OutputFolder, record: Record) -> Iterator[dict[str, Any]]:
    """The recorded settings with the folder's copy of the model, as they are, and with the shipped model."""
    stored = {key: value for key, value in record["settings"].items() if key not in ("device", "backend", "executor")}
    stored["midplane"] = {"name": "robust"} | stored["midplane"]
    if (kept := folder.folder_of(record["model_version"], MODELS).absolute()).exists():
        yield stored | {"model": str(kept), "template_mesh": stored.get("template_mesh") and str(kept / _OWN_TEMPLATE)}
    yield stored
    yield stored | {"model": None, "template_mesh": None}


def pipeline_of(folder: OutputFolder, record: Record) -> Pipeline:
    """The one that made the record, on the CPU. If its model is nowhere to be found, it has another version."""
    for settings in _candidates(folder, record):
        with suppress(UsageError):
            if (pipeline := _loaded(json.dumps(settings, sort_keys=True))).bundle.version == record["model_version"]:
                return pipeline
    return _loaded(json.dumps(settings, sort_keys=True))


def bundle_of(folder: OutputFolder, record: Record) -> bundle.Bundle | None:
    """For measuring the record's result again."""
    found = pipeline_of(folder, record).bundle
    return found if found.version == record["model_version"] else found.with_earlier_ranker(record["model_version"])
