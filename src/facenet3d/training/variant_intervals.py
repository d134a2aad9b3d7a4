"""Calibrating the intervals of every choice of landmarks, plane and ranker."""

from collections import defaultdict

import torch
from tqdm import tqdm

from facenet3d.evaluation.cases import simulated_cases
from facenet3d.evaluation.reference import Reference, reference_of
from facenet3d.evaluation.scores import Row, measure_scores
from facenet3d.evaluation.thesis.plane_methods import PlaneMethods
from facenet3d.measures.catalogue import MEASURES
from facenet3d.models.ranker import Ranker
from facenet3d.models.variant_calibration import save_factors, variant_key
from facenet3d.ranking.features import features_of
from facenet3d.ranking.rankers import GRID_RANKERS
from facenet3d.result import Result
from facenet3d.settings import Method
from facenet3d.stages.measure import SEVERITY_SPREAD
from facenet3d.training.calibration import recalibrated
from facenet3d.training.run import Run

_PLANES = ("robust", "mirror", "alandmark", "mlandmark", "learning", "learning2011")
#: Each method of landmarks, with the extraction that it usually follows.
_LANDMARKS = {"network": "network", "deformable": "thesis", "geometric": "thesis"}


@torch.inference_mode()
def _ranker_scores(rankers: dict[str, Ranker], result: Result, reference: Reference) -> Row:
    """A grid ranker sees no landmark, so its severity always has the least spread."""
    if reference.features is None or (features := features_of(result)) is None:
        return {}
    both = torch.stack([features, reference.features[0]])
    return {
        f"excess:{name}": float(each.severity(both).diff().abs()) / SEVERITY_SPREAD for name, each in rankers.items()
    }


def _is_changed(name: str, key: str) -> bool:
    """Whether the variant can make this figure's error other than the default method's."""
    if name in GRID_RANKERS or not key.startswith("network/"):
        return True
    return key != variant_key("network", "robust") and (name not in MEASURES or MEASURES[name].uses_plane)


def variant_intervals(run: Run) -> None:
    save_factors(run.model, {})
    monotone = run.pipeline(run.model, Method()).bundle.ranker
    rankers = {name: run.pipeline(run.model, Method(ranker=name)).bundle.ranker.cpu() for name in GRID_RANKERS}
    methods = {
        landmarks: PlaneMethods(
            {
                plane: run.pipeline(run.model, Method(extraction, landmarks=landmarks, midplane=plane))
                for plane in _PLANES
            }
        )
        for landmarks, extraction in _LANDMARKS.items()
    }
    rows, count = defaultdict(list), run.settings["intervals"]["data"]["scans"]
    cases = simulated_cases(run.population("intervals"), "calibration", run.seed, count)
    for case in tqdm(cases, "calibrating", count, unit="scan"):
        for landmarks, with_each_plane in methods.items():
            results = {plane: each for plane, each in with_each_plane(case).items() if each.severity is not None}
            # The planes share one crop, and so the true values.
            if results and (reference := reference_of(next(iter(results.values())), case.truth)):
                for plane, result in results.items():
                    key = variant_key(landmarks, plane)
                    row = measure_scores(result, reference.with_severity(monotone))
                    row |= _ranker_scores(rankers, result, reference)
                    rows[key].append({c: x for c, x in row.items() if _is_changed(c.partition(":")[2], key)})
    save_factors(run.model, {key: recalibrated({}, each) for key, each in rows.items()})
