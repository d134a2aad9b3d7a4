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
from facenet3d.core.errors import UsageError
from facenet3d.formats.landmarks.spreadsheets import landmark_table_bytes
from facenet3d.formats.ply import ply_bytes
from facenet3d.formats.scans import ScanFile
from facenet3d.formats.truth import Truth
from facenet3d.models import bundle, variant_calibration
from facenet3d.pipeline.loading import with_earlier_ranker
from facenet3d.pipeline.order import Stages
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.settings.analysis import Settings
from facenet3d.settings.overrides import key_of
from facenet3d.settings.variants import Unavailable

_OWN_TEMPLATE = "own_template.ply"


def _copy_template(source: Path, target: Path) -> Path:
    mesh = ScanFile.open(source).parse()
    target.write_bytes(ply_bytes(mesh.vertices, mesh.faces, f"SPACE={mesh.space}", exact=True))
    target.with_suffix(".landmarks.csv").write_bytes(
        landmark_table_bytes(Truth.read_beside(source, mesh.space).landmarks)
    )
    return target


def _remove_raters_name(copy: Path) -> None:
    metadata = bundle.load_metadata(copy)
    bundle.save_metadata(copy, replace(metadata, severity_source=anonymous_source(metadata.severity_source)))
    for part in bundle.parts_in(copy):
        if part.startswith("ranker_") and not bundle.is_shipped(copy, part):
            source, sizes = anonymous_source(bundle.part_note(copy, part)), bundle.part_sizes(copy, part)
            bundle.save_part(copy, part, bundle.load_part(copy, part), source, sizes)


def keep_model(folder: OutputFolder, pipeline: Pipeline) -> None:
    """Under the lock. The copy has the parts that the method needs, and any others of the user's own."""
    settings, kept = pipeline.settings, folder.folder_of(pipeline.bundle.version, MODELS)
    if folder.is_read_only or kept.exists():
        return
    source, copy = settings.model or bundle.SHIPPED, kept.with_name(".partial")
    own = [part for part in bundle.parts_in(source) if not bundle.is_shipped(source, part)] if settings.model else []
    shutil.rmtree(copy, ignore_errors=True)
    bundle.copy_parts(source, copy, {*bundle.PARTS, *pipeline.stages.parts, variant_calibration.PART, *own})
    bundle.save_metadata(copy, bundle.load_metadata(source))
    if folder.has_pseudonyms():
        _remove_raters_name(copy)
    if settings.template_mesh:
        settings = replace(settings, template_mesh=_copy_template(settings.template_mesh, copy / _OWN_TEMPLATE))
    bundle.pin_version(copy, settings.model_choices, pipeline.bundle.version)
    copy.rename(kept)


def _own_model(config: dict[str, Any], version: str, severity_source: str | None) -> dict[str, Any] | None:
    ranker = None if severity_source in (None, "simulated") else config.get("ranker", {}).get("name")
    architecture = {"architecture": config["architecture"]["name"]} if config.get("architecture") else {}
    return {"version": version, "ranker": ranker, **architecture} if config["model"] else None


def own_model(pipeline: Pipeline) -> dict[str, Any] | None:
    """What the folder's index notes of a model that is not the shipped one."""
    return _own_model(pipeline.settings.record(), pipeline.bundle.version, pipeline.bundle.metadata.severity_source)


def last_model(folder: OutputFolder) -> tuple[Path, dict[str, str]] | None:
    """The user's own bundle of the last run, with its architecture, and its ranker if that learnt their order."""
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
    return place, {group: name for group in ("ranker", "architecture") if (name := models[0].get(group))}


def with_last_model(folder: OutputFolder, overrides: Sequence[str]) -> list[str]:
    """A run that names no model goes on with the last run's, so that a user's own severities are not lost by a slip."""
    named = set(map(key_of, overrides))
    if "model" in named or not (last := last_model(folder)):
        return list(overrides)
    place, choices = last
    named |= choices.keys() if "preset" in named else set()
    more = [f"model={place}", *(f"{group}={name}" for group, name in choices.items() if group not in named)]
    print(
        f"Going on with the last run's model, {' '.join(more)}. For the shipped one, add model=null.", file=sys.stderr
    )
    return [*overrides, *more]


@lru_cache(maxsize=4)
def _loaded(settings: str, config_dir: Path | None) -> Pipeline:
    return Pipeline.of(Settings.restored(json.loads(settings), config_dir))


def _candidates(folder: OutputFolder, record: Record) -> Iterator[dict[str, Any]]:
    """The recorded settings with the folder's copy of the model, as they are, and with the shipped model."""
    stored = record["settings"] | {"outputs": "all"}
    if (kept := folder.folder_of(record["model_version"], MODELS).absolute()).exists():
        yield stored | {"model": str(kept), "template_mesh": stored.get("template_mesh") and str(kept / _OWN_TEMPLATE)}
    yield stored
    yield stored | {"model": None, "template_mesh": None, "architecture": None}


def pipeline_of(folder: OutputFolder, record: Record) -> Pipeline:
    """The one that made the record, on the CPU. If its model is nowhere to be found, it has another version."""
    for settings in _candidates(folder, record):
        with suppress(UsageError):
            pipeline = _loaded(json.dumps(settings, sort_keys=True), folder.config_dir)
            if pipeline.bundle.version == record["model_version"]:
                return pipeline
    return _loaded(json.dumps(settings, sort_keys=True), folder.config_dir)


def stages_of(folder: OutputFolder, record: Record) -> Stages | None:
    """For measuring the record's result again."""
    found = pipeline_of(folder, record).stages
    for stage in (found.measures, found.ranker):
        if isinstance(stage, Unavailable):
            stage.refuse()
    is_same = found.models.bundle.version == record["model_version"]
    return found if is_same else with_earlier_ranker(found, record["model_version"])
