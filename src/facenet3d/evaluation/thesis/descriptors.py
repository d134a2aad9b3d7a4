"""Chapter 8: tables 8.1 to 8.4 and figure 8.8."""

import time
from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import rankdata

from facenet3d.core.errors import UsageError
from facenet3d.evaluation.thesis.study import SECONDS, Made, Study
from facenet3d.studies.estimates import Table, mean_estimate, share_estimate
from facenet3d.studies.paired import changes, surgery_tables

_GROUPS = {"left": "<", "right": ">", "bilateral": "s", "none": "o"}
_SIGNED = {"alpha_deg": "Alpha, °", "dp_mm": "d_p, mm"}


def before_and_after(study: Study) -> Made:
    pipeline, subjects, seconds = study.pipeline(), defaultdict[str, dict](dict), []
    for case in study.cases(unilateral=35, unilateral_repaired=35):
        start = time.perf_counter()
        subjects[case.subject][case.truth.repaired] = pipeline([case.annotated])[0].measures, case.truth.severity
        seconds.append(time.perf_counter() - start)
    if not (pairs := {subject: each for subject, each in subjects.items() if len(each) == 2}):
        raise UsageError(
            "this needs subjects with a scan before and one after surgery: give subject and repaired in truth.csv"
        )
    ranks = rankdata(-np.array([each[False][1] for each in pairs.values()], float), nan_policy="omit")
    rows = [
        {"subject": subject, "rank": rank if np.isfinite(rank) else None} | changes(each[False][0], each[True][0])
        for (subject, each), rank in zip(pairs.items(), ranks, strict=True)
    ]
    tables = surgery_tables(rows)
    tables[0].put(SECONDS, "Before", float(np.mean(seconds)))
    return [*tables]


def signs(study: Study) -> Made:
    pipeline, groups = study.pipeline(), defaultdict(list)
    for case in study.cases(unilateral=35, bilateral=10, control=5):
        measures = pipeline([case.annotated])[0].measures
        groups[case.truth.cleft_side or case.truth.cleft_type].append(
            (case.subject, *(measures[name] for name in _SIGNED))
        )
    if not groups.keys() & _GROUPS.keys():
        raise UsageError("this needs cleft_type and cleft_side in truth.csv")
    table, figure = (
        Table("figure_8_8_groups", "Figure 8.8: the signed descriptors by the cleft's side", one_unit=False),
        Figure((6, 4.6), layout="constrained"),
    )
    axes = figure.add_subplot(
        xlabel=_SIGNED["alpha_deg"], ylabel=_SIGNED["dp_mm"], title="Figure 8.8: alpha and d_p by the cleft's side"
    )
    for group in filter(groups.__contains__, _GROUPS):
        subjects, *columns = zip(*groups[group], strict=True)
        axes.plot(*np.array(columns, float), _GROUPS[group], label=group, alpha=0.8)
        for heading, column in zip(_SIGNED.values(), columns, strict=True):
            table.put(group, heading, mean_estimate(column, subjects))
            table.put(
                group,
                f"Share above 0: {heading.partition(',')[0]}",
                share_estimate([None if value is None else value > 0 for value in column], subjects),
            )
    for line in (axes.axhline, axes.axvline):
        line(0, color="0.6", linewidth=0.8)
    axes.legend()
    table.put(SECONDS, _SIGNED["alpha_deg"], pipeline.clock.seconds_per_scan or np.nan)
    return [table, ("figure_8_8", figure)]
