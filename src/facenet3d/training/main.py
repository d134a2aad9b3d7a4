"""`train.py`: trains the chosen parts of a bundle and takes the others from earlier runs or the one it starts from."""

from collections.abc import Callable
from typing import Any

import torch

from facenet3d.baselines.classifiers import CLASSIFIERS
from facenet3d.baselines.regressors import REGRESSORS
from facenet3d.errors import UsageError
from facenet3d.models import bundle
from facenet3d.ranking.rankers import GRID_RANKERS
from facenet3d.training import default_parts, thesis_parts
from facenet3d.training.new_bundle import MODEL, new_bundle
from facenet3d.training.own_ranking import own_ranking
from facenet3d.training.run import Run
from facenet3d.training.variant_intervals import variant_intervals


def _ranker(run: Run) -> None:
    if run.analysis.method.ranker in GRID_RANKERS:
        thesis_parts.grid_ranker(run)
    else:
        default_parts.monotone_ranker(run)


#: In the order in which each needs the ones before it.
PARTS: dict[str, Callable[[Run], None]] = {
    "finder": default_parts.finder,
    "landmarker": default_parts.landmarker,
    "template": default_parts.template,
    "regions": thesis_parts.regions,
    "screenshot": thesis_parts.screenshot,
    "radii": thesis_parts.radii,
    "ranker": _ranker,
    "calibration": default_parts.calibration,
    "thesis": thesis_parts.thesis,
    "intervals": variant_intervals,
    "finetune": default_parts.finetune,
    "ranking": own_ranking,
}


def train(settings: dict[str, Any]) -> None:
    for key, known in (("parts", PARTS), ("baselines", CLASSIFIERS | REGRESSORS)):
        if not isinstance(settings[key], list) or set(settings[key]) - set(known):
            raise UsageError(f"{key} must be a list of {', '.join(known)}")
    run = Run(settings)
    bundle.Bundle.load(run.start, torch.device("cpu"))  # A wrong `model` is refused before any work.
    with new_bundle(run.out, run.sources) as run.model:
        for part in (part for part in PARTS if part in settings["parts"]):
            torch.manual_seed(run.seed)
            PARTS[part](run)
    ranker = run.analysis.method.ranker
    print(f"Use the bundle with model={run.out / MODEL}" + f" ranker={ranker}" * (ranker in GRID_RANKERS))
