"""Finding the radii and factors that make the uncertainties hold, on the simulator's calibration split."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
from tqdm import tqdm

from facenet3d.core import anatomy
from facenet3d.core.result import Result
from facenet3d.evaluation.reference import Reference, reference_of
from facenet3d.evaluation.scores import Row, measure_scores, score_cases
from facenet3d.evaluation.thesis.plane_methods import PlaneMethods
from facenet3d.models import bundle
from facenet3d.models.variant_calibration import load_factors, save_factors
from facenet3d.pipeline.calibration import calibration_key, depends_on_choice
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.settings.analysis import Settings
from facenet3d.stages.landmarks.geometric_rules import ON_FACE
from facenet3d.stages.measures.measuring import SEVERITY_SPREAD
from facenet3d.stages.ranking.features import features_of
from facenet3d.stages.ranking.protocol import SeverityRanker
from facenet3d.training.calibration import COVERAGE, raw, recalibrated
from facenet3d.training.run import Run

_SEVERITY = "excess:severity"


def calibration(run: Run) -> None:
    pipeline = raw(run.analysing(run.default_method))
    factors = recalibrated(
        pipeline.bundle.metadata.calibration, score_cases(pipeline, run.cases(run.settings.calibration.data))
    )
    bundle.save_metadata(run.model, replace(bundle.load_metadata(run.model), calibration=factors))


def radii(run: Run, settings: Settings | None = None) -> None:
    """The geometric landmarks' radii come first, since they weigh the markers of the registration."""
    found, settings = bundle.load_part(run.model, "radii"), (settings or run.analysis).with_defaults("ranker")
    for landmarks, indices in (("geometric", ON_FACE), ("deformable", range(len(anatomy.ON_SKIN)))):
        pipeline = run.analysing(settings.choosing(landmarks=landmarks))
        names, errors = [anatomy.POINTS[k] for k in indices], []
        for case in run.cases(run.settings.radii.data):
            (result,), truth = pipeline([case.annotated]), case.truth.landmarks
            if result.face_width and result.mm_per_unit:
                misses = {
                    n: np.linalg.norm(p - truth[n]) for n, p in result.landmarks.items() if p is not None and n in truth
                }
                errors.append([misses.get(name, np.nan) / result.face_width for name in names])
        if errors:
            own = torch.tensor(errors, dtype=torch.float32).nanquantile(COVERAGE, 0)
            found[landmarks] = own.nan_to_num(float(own.nanmedian()))
            bundle.save_part(run.model, "radii", found)


@torch.inference_mode()
def _grid_ranker_scores(rankers: dict[str, SeverityRanker], result: Result, reference: Reference) -> Row:
    """A grid ranker sees no landmark, so its severity always has the least spread."""
    if reference.features is None or (features := features_of(result)) is None:
        return {}
    both = torch.stack([features, reference.features[0]])
    return {
        f"excess:{name}": float(each.severity(both).diff().abs()) / SEVERITY_SPREAD for name, each in rankers.items()
    }


def _methods(run: Run) -> list[dict[str, Pipeline]]:
    """Groups that differ only in their plane: every listed choice, and the user's own."""
    part, chosen, groups = run.settings.intervals, run.analysis, []
    if not run.settings.calibrates_one_choice:
        starts = [
            run.default_method.choosing(landmarks=name, extraction=how) for name, how in part.landmarks.items() if how
        ]
        groups = [[start.choosing(midplane=plane) for plane in part.planes] for start in starts]
    groups += [[chosen]] * (not chosen.has_default_method)
    pipelines = ([raw(run.analysing(each)) for each in group] for group in groups)
    return [{calibration_key(each.stages, each.settings): each for each in group} for group in pipelines]


def intervals(run: Run) -> None:
    """Of each choice of landmarks, plane and ranker. The factors of other choices stay."""
    on_cpu, ranker = replace(run.analysis.as_shipped(), device="cpu"), run.analysis.variants["ranker"]
    others = [name for name in run.settings.thesis.rankers if name != ranker.name]
    rankers = {name: run.pipeline(run.model, on_cpu.choosing(ranker=name)).stages.ranker for name in others}
    groups, rows = [PlaneMethods(each) for each in _methods(run)], defaultdict[str, list[Row]](list)
    for case in tqdm(run.cases(data := run.settings.intervals.data), "calibrating", data.scans, unit="scan"):
        for methods in groups:
            results = {key: each for key, each in methods(case).items() if each.severity is not None}
            # The planes share one crop, and so the true values.
            if results and (reference := reference_of(next(iter(results.values())), case.truth)):
                for key, result in results.items():
                    row = measure_scores(result, reference.with_severity(methods.pipelines[key].stages.ranker))
                    is_default = methods.pipelines[key].settings.variants["ranker"].is_default
                    own = {} if is_default or _SEVERITY not in row else {f"excess:{ranker.name}": row.pop(_SEVERITY)}
                    row = {column: x for column, x in row.items() if depends_on_choice(column.partition(":")[2], key)}
                    rows[key].append(row | own | _grid_ranker_scores(rankers, result, reference))
    factors = load_factors(run.model)
    save_factors(
        run.model, factors | {key: factors.get(key, {}) | recalibrated({}, each) for key, each in rows.items()}
    )
