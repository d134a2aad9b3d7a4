"""Tables 7.1 and 7.2, and figure 7.3."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from torch import Tensor

from facenet3d.core.errors import UsageError
from facenet3d.evaluation.baselines.regressors import REGRESSORS
from facenet3d.evaluation.thesis.plane_methods import PlaneMethods
from facenet3d.evaluation.thesis.study import SECONDS, Made, Study
from facenet3d.models.template import Template
from facenet3d.stages.measures.grid import PATCHES, Area
from facenet3d.stages.ranking.cross_validation import FOLDS, cross_validated
from facenet3d.stages.ranking.features import GRID_FEATURES, features_of
from facenet3d.stages.ranking.grid_ranker import GridRanker, standard_ranks
from facenet3d.stages.ranking.protocol import Ranker
from facenet3d.stages.ranking.selection import best_first
from facenet3d.studies.estimates import Table, correlation_estimate, kendall, spearman

_KINDS = ("RD", "AD", "CD", "ED")
Cohort = tuple[Tensor, Tensor, list[str]]  # features, severity, subjects


def _cohorts(study: Study, planes: list[str]) -> dict[str, Cohort]:
    # The rankers are fitted here, so no trained one of their kind is needed.
    usual = replace(study.settings, analysis=study.settings.analysis.with_usual("ranker"))
    methods, rows = PlaneMethods.of(replace(study, settings=usual), planes), defaultdict(list)
    for case in study.cases(unilateral=35, control=5):
        for name, result in methods(case).items() if case.truth.severity is not None else ():
            if (features := features_of(result)) is not None:
                rows[name].append((features, case.truth.severity, case.subject))
    columns = {
        name: list(zip(*each, strict=True)) for name, each in rows.items() if len({row[2] for row in each}) >= FOLDS
    }
    if not columns:
        raise UsageError(f"this needs at least {FOLDS} subjects with a severity or rank in truth.csv")
    return {
        name: (torch.stack(features), torch.tensor(severity), list(subjects))
        for name, (features, severity, subjects) in columns.items()
    }


def _fitted(
    make: Callable[..., Ranker], count: int, chosen: list[int] | None, features: Tensor, severity: Tensor
) -> Ranker:
    """Only a grid ranker selects features."""
    torch.manual_seed(0)
    if not isinstance(ranker := make(), Ranker):
        raise UsageError(f"a {type(ranker).__name__} cannot be trained, since it is no facenet3d.stages.Ranker")
    if isinstance(ranker, GridRanker):
        ranker.feature_count = count
        ranker.fit(features, severity, chosen)
    else:
        ranker.fit(features, severity)
    return ranker


def _tables(study: Study, name: str, protocols: dict[str, tuple[str, int, bool]]) -> Iterator[Table]:
    settings = study.settings
    variants = (
        settings.analysis.choosing(ranker=each).variants["ranker"]
        for each in study.with_chosen("ranker", settings.rankers)
    )
    kinds = {each.name: each.factory() for each in variants}
    kinds |= {f"{each}, scikit-learn": REGRESSORS[each] for each in settings.baselines}
    cohorts = _cohorts(study, study.with_chosen("midplane", settings.planes))
    for ending, (title, count, peeks) in protocols.items():
        tables = {
            each: Table(f"{name}{ending}_{each.__name__}", f"{title}: {each.__name__.capitalize()}, {FOLDS} folds")
            for each in (spearman, kendall)
        }
        for ranker, kind in kinds.items():
            seconds = 0.0
            for plane, (features, severity, subjects) in cohorts.items():
                chosen, start = (
                    best_first(features, standard_ranks(severity), count) if peeks else None,
                    time.perf_counter(),
                )
                held_out = cross_validated(partial(_fitted, kind, count, chosen), features, severity, subjects)
                seconds += (time.perf_counter() - start) / len(features) / len(cohorts)
                for statistic, table in tables.items():
                    table.put(plane, ranker, correlation_estimate(statistic, held_out, severity, subjects))
            tables[spearman].put(SECONDS, ranker, {"value": seconds, "digits": 4})
        yield from tables.values()


def all_features(study: Study) -> Made:
    return [*_tables(study, "table_7_1", {"": ("Table 7.1, all 400 features", GRID_FEATURES, False)})]


def selected_features(study: Study) -> Made:
    count = study.settings.selected_features
    protocols = {
        "": (f"Table 7.2, {count} features selected inside each fold", count, False),
        "_optimistic": (
            f"Table 7.2 by the thesis's protocol, which is optimistic: {count} features selected on all subjects",
            count,
            True,
        ),
    }
    return [*_tables(study, "table_7_2", protocols)]


def _on_the_face(template: Template, selections: list[list[int]]) -> Figure:
    vertices, faces = template.vertices.cpu(), template.faces.cpu().numpy()
    corners = vertices[faces]
    patch, inside = (
        each[0].numpy() for each in Area.bridge_to_mouth(template.points.cpu()[None]).patch(corners.mean(1)[None])
    )
    normals = torch.nn.functional.normalize(
        torch.linalg.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), dim=1
    )
    front, light = (
        (normals[:, 2] > 0).numpy(),
        (0.25 + 0.75 * (normals @ torch.tensor([-0.3, 0.4, 0.87])).clamp_min(0)).numpy(),
    )
    figure = Figure((8, 4.6), layout="constrained")
    for axes, chosen in zip(figure.subplots(1, len(selections)), selections, strict=True):
        times = np.bincount(np.array(chosen) % PATCHES**2, minlength=PATCHES**2)[patch % PATCHES**2] * inside
        colours = np.array([(0.93, 0.9, 0.86), (0.84, 0.24, 0), (0, 0.45, 0.78)])[times.clip(0, 2)] * light[:, None]
        axes.add_collection(
            PolyCollection(
                list(corners[front, :, :2].numpy()), facecolors=colours[front], edgecolors="face", linewidths=0.3
            )
        )
        axes.set(
            xlim=(-0.7, 0.7),
            ylim=(-0.85, 0.55),
            aspect=1,
            xticks=[-0.6, 0.6],
            xticklabels="RL",
            yticks=[],
            title=f"Top {len(chosen)}",
        )
    figure.suptitle("Figure 7.3: selected patches on the template. Blue was selected more than once.")
    return figure


def top_patches(study: Study) -> Made:
    ((features, severity, subjects),) = _cohorts(study, [study.settings.analysis.method.midplane]).values()
    selections = [best_first(features, standard_ranks(severity), count) for count in (5, 10)]
    table = Table(
        "figure_7_3_features",
        "Figure 7.3: the ten selected features, with rows from the top and columns from the plane",
    )
    for feature in selections[-1]:
        kind, row, column = np.unravel_index(feature, (len(_KINDS), PATCHES, PATCHES))
        table.put(
            f"{_KINDS[kind]}, row {row + 1}, column {column + 1}",
            "Spearman alone",
            correlation_estimate(spearman, features[:, feature], severity, subjects),
        )
    return [table, ("figure_7_3", _on_the_face(study.pipelines[0].bundle.template, selections))]
