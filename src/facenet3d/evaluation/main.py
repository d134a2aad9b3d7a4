"""`evaluate.py`: runs the pipeline on scans with known truth, and writes the figures."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from facenet3d.errors import UsageError
from facenet3d.evaluation.agreement import write_agreement
from facenet3d.evaluation.carved_clefts import carved_cases
from facenet3d.evaluation.cases import Case, simulated_cases
from facenet3d.evaluation.damage import damaged_cases
from facenet3d.evaluation.invariance import invariance_row, summarise_invariance
from facenet3d.evaluation.labelled_folder import LabelledFolder
from facenet3d.evaluation.nose_push import push_rows, summarise_pushes
from facenet3d.evaluation.scores import Row, score_cases
from facenet3d.evaluation.summary import summarise
from facenet3d.evaluation.thesis import descriptors, extraction, heads, landmarks, planes, ranking
from facenet3d.evaluation.thesis.output import write_study
from facenet3d.evaluation.thesis.study import Study
from facenet3d.formats.edited import write_report
from facenet3d.formats.tables import rows_bytes
from facenet3d.pipeline import Pipeline
from facenet3d.settings import Settings
from facenet3d.simulation.scans import SIMULATOR_VERSION
from facenet3d.simulation.subjects import SPLITS, Population

_STUDIES = ("accuracy", "agreement", "carved_clefts", "damaged", "invariance", "nose_push")
_THESIS_STUDIES = {
    "table_4_1": landmarks.landmark_errors,
    "table_6_2": planes.plane_errors,
    "table_7_1": ranking.all_features,
    "table_7_2": ranking.selected_features,
    "figure_7_3": ranking.top_patches,
    "tables_8": descriptors.before_and_after,
    "figure_8_8": descriptors.signs,
    "table_9_1": extraction.extraction_steps,
    "rotation": planes.turned_heads,
    "heads": heads.heads,
}


def _data(settings: dict[str, Any]) -> str:
    """What to call the cases beside the figures."""
    if settings["folder"]:
        return "a labelled folder"
    if (split := settings["split"]) not in SPLITS:
        raise UsageError(f"split must be one of {', '.join(SPLITS)}, not {split!r}")
    heads = "ICT-FaceKit's" if settings["ict"] else "the shipped"
    return f"simulated scans of {heads} heads ({split} split, simulator version {SIMULATOR_VERSION})"


def _cases(settings: dict[str, Any]) -> Iterable[Case]:
    if settings["folder"]:
        return LabelledFolder(Path(settings["folder"]), Settings.of(settings))
    draw = damaged_cases if settings["study"] == "damaged" else simulated_cases
    return draw(
        Population.of(settings["population"], settings["ict"]), settings["split"], settings["seed"], settings["scans"]
    )


def _notes(rows: list[Row]) -> dict[str, str]:
    return {row["scan"]: row["note"] for row in rows if "note" in row}


def _study(settings: dict[str, Any], pipeline: Pipeline, cases: Iterable[Case]) -> tuple[list[Row], dict[str, float]]:
    study, rng = settings["study"], np.random.default_rng(settings["seed"])
    if study == "nose_push":
        rows = [
            row for case in tqdm(cases, study, unit="scan") for row in push_rows(pipeline, case, settings["pushes_mm"])
        ]
        return rows, summarise_pushes(rows)
    if study == "invariance":
        rows = [invariance_row(pipeline, case, rng) for case in tqdm(cases, study, unit="scan")]
        return rows, summarise_invariance(rows)
    if study == "carved_clefts":
        cases = carved_cases(pipeline, cases, settings["clefts_per_scan"], rng)
    if poses := settings["poses"]:
        cases = (case.turned(rng) for case in cases for _ in range(poses))
    rows = score_cases(pipeline, cases)
    if settings["folder"]:
        for name, note in _notes(rows).items():
            print(f"{name!r}: {note}", file=sys.stderr)
    return rows, summarise(rows)


def evaluate(settings: dict[str, Any]) -> None:
    if settings["study"] not in (studies := (*_STUDIES, *_THESIS_STUDIES)):
        raise UsageError(f"study must be one of {', '.join(studies)}")
    if settings["study"] in _THESIS_STUDIES:
        study, data = Study(settings, Settings.of(settings)), _data(settings)
        write_study(study, _THESIS_STUDIES[settings["study"]](study), data)
        return
    pipeline = Pipeline.of(Settings.of(settings))
    data, cases = _data(settings), _cases(settings)
    rows, figures = _study(settings, pipeline, cases)

    out, left_out = Path(settings["out"]), cases.left_out if isinstance(cases, LabelledFolder) else {}
    if settings["study"] == "agreement":
        figures |= write_agreement(rows, out, left_out | _notes(rows))
    write_report(out, "evaluate", "scans.csv", rows_bytes(rows))
    report = {
        "study": settings["study"],
        "data": data,
        "model_version": pipeline.bundle.version,
        "figures": figures,
        "left_out": left_out,
    }
    write_report(out, "evaluate", "figures.json", json.dumps(report, indent=1).encode())
    print(f"Study {settings['study']} of model {pipeline.bundle.version} on {data}")
    print(*(f"  {name:36}{value:8.4g}" for name, value in figures.items() if ":" not in name), sep="\n")
    print(f"These, and the figures of each landmark and measure, are in {out}")
