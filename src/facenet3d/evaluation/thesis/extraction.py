"""Table 9.1: how often each step of the extraction succeeds."""

import time
from collections import defaultdict

import numpy as np

from facenet3d.core.result import Result
from facenet3d.data.cases import Case
from facenet3d.data.label_checks import label_misses
from facenet3d.evaluation.scores import surface_scores
from facenet3d.evaluation.thesis.study import SECONDS, Made, Study
from facenet3d.stages.extraction.thesis import NO_TRIANGLE
from facenet3d.stages.needs import needs_of
from facenet3d.studies.estimates import Table, share_estimate

# In face widths: a face is detected when the landmarks are on average this near the true ones.
_DETECTED = 0.12


def _steps(result: Result, case: Case) -> dict[str, float]:
    """NaN where the labels cannot tell, or an earlier step failed."""
    truth = case.truth
    detected = bool(result.surfaces and np.mean([*label_misses(result, truth.landmarks).values()] or 0) < _DETECTED)
    crop = surface_scores(result, truth.dense, result.mm_per_unit) if detected and result.mm_per_unit else {}
    return {
        "Eyes and nose found": result.reason != NO_TRIANGLE,
        "Face detected": np.nan if result.reason == NO_TRIANGLE else detected,
        "Ears and forehead kept": crop.get("crop_whole", np.nan),
        "No clothes left": crop.get("crop_clean", np.nan),
    }


def extraction_steps(study: Study) -> Made:
    pipeline, groups, seconds = study.pipeline(), defaultdict(list), defaultdict(list)
    for case in study.cases(adult=21, unrepaired=64, repaired=35):
        group = (
            "Normal" if case.truth.cleft_type in (None, "none") else "Repaired" if case.truth.repaired else "Unrepaired"
        )
        start, (result,) = time.perf_counter(), pipeline([case.annotated])
        seconds[group].append(time.perf_counter() - start)
        groups[group].append((case.subject, _steps(result, case)))
    table = Table("table_9_1", "Table 9.1: share of the scans that reach each step on which it succeeds")
    for group, scans in groups.items():
        subjects, rows = zip(*scans, strict=True)
        # Only an extraction that goes by regions has the first step.
        for step in list(rows[0])[not needs_of(pipeline.stages.extraction).regions :]:
            table.put(step, group, share_estimate([row[step] for row in rows], subjects))
        table.put(SECONDS, group, float(np.mean(seconds[group])))
    return [table]
