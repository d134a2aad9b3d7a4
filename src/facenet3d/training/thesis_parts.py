"""Training the parts that only the thesis's variants use."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.stats import spearmanr

from facenet3d import anatomy
from facenet3d.baselines.classifiers import CLASSIFIERS, classifier_scores, mean_average_precision
from facenet3d.baselines.regressors import REGRESSORS
from facenet3d.evaluation.cases import simulated_cases
from facenet3d.evaluation.thesis.region_samples import Samples, component_example, point_example
from facenet3d.landmarks.geometric import ON_FACE
from facenet3d.models import bundle
from facenet3d.models.heads import Head
from facenet3d.models.screenshot import ScreenshotNet
from facenet3d.ranking.rankers import GRID_RANKERS
from facenet3d.regions.detectors import VARIANTS, Detector
from facenet3d.settings import Method
from facenet3d.simulation.shards import joined
from facenet3d.training.calibration import COVERAGE
from facenet3d.training.default_parts import ranking_examples
from facenet3d.training.head_lesson import HeadLesson
from facenet3d.training.run import Run
from facenet3d.training.screenshot_lesson import ScreenshotLesson

THESIS = Method(extraction="thesis", landmarks="deformable", midplane="alandmark", ranker="ranknet")


def _fit_head(run: Run, part: str, name: str, head: Head, samples: list[Samples], inputs: str) -> None:
    training, validation = samples
    head.prepare(training.features, training.labels)
    run.fit(part, head, HeadLesson(training, validation), inputs, name)
    head.calibrate(validation.features, validation.labels.clamp_min(0), validation.weights())


def _compare(run: Run, name: str, head: Head, baseline: str, training: Samples, validation: Samples) -> None:
    theirs = classifier_scores(
        baseline, training.features.numpy(), training.labels.numpy(), validation.features.numpy()
    )
    scores = {"torch": head(validation.features).detach().numpy(), baseline: theirs}
    run.report(
        name,
        {f"average_precision_{k}": mean_average_precision(v, validation.labels.numpy()) for k, v in scores.items()},
    )


def regions(run: Run, variant: str | None = None) -> None:
    variant = variant or run.analysis.method.regions
    detector, part, wanted = Detector(variant), f"regions_{variant}", run.settings["baselines"]
    points = [Samples.of_points(joined(each), variant) for each in run.examples("regions", "points", point_example)]
    _fit_head(run, "regions", part, detector.head, points, "")
    for baseline in (each for each in wanted if CLASSIFIERS.get(each) == variant):
        _compare(run, part, detector.head, baseline, *points)

    bundle.save_part(run.model, "head", detector.head.state_dict())
    kind = "components-" + bundle.digest(run.model, ("head",))
    (run.model / "head.safetensors").unlink()
    examples = [joined(each) for each in run.examples("components", kind, partial(component_example, detector.eval()))]
    for name, trees in (("singles", detector.singles), ("pairs", detector.pairs)):
        samples = [Samples.of_components(each, name) for each in examples]
        if min(len(each.labels) for each in samples) > 1:
            _fit_head(run, "components", f"{part}_{name}", trees, samples, kind)
            if "tree" in wanted:
                _compare(run, f"{part}_{name}", trees, "tree", *samples)
    bundle.save_part(run.model, part, detector.state_dict())


def screenshot(run: Run) -> None:
    network, lesson = (
        ScreenshotNet().to(memory_format=torch.channels_last),
        ScreenshotLesson(*run.examples("screenshot")),
    )  # type: ignore[call-overload]
    network.mean_shape.copy_(lesson.mean_shape())
    run.fit_part("screenshot", network, lesson)


def radii(run: Run, method: Method | None = None) -> None:
    """The geometric landmarks' radii come first, since they weigh the markers of the registration."""
    found = bundle.load_part(run.model, "radii")
    for landmarks, indices in (("geometric", ON_FACE), ("deformable", range(len(anatomy.ON_SKIN)))):
        pipeline = run.pipeline(
            run.model, replace(method or run.analysis.method, landmarks=landmarks, ranker=Method().ranker)
        )
        names, errors = [anatomy.POINTS[k] for k in indices], []
        for case in simulated_cases(
            run.population("radii"), "calibration", run.seed, run.settings["radii"]["data"]["scans"]
        ):
            (result,), truth = pipeline([case.scan]), case.truth.landmarks
            if result.face_width and result.mm_per_unit:
                misses = {
                    n: np.linalg.norm(p - truth[n]) for n, p in result.landmarks.items() if p is not None and n in truth
                }
                errors.append([misses.get(name, np.nan) / result.face_width for name in names])
        if errors:
            own = torch.tensor(errors, dtype=torch.float32).nanquantile(COVERAGE, 0)
            found[landmarks] = own.nan_to_num(float(own.nanmedian()))
            bundle.save_part(run.model, "radii", found)


def grid_ranker(run: Run, method: Method | None = None) -> None:
    method = method or run.analysis.method
    training, validation, _ = ranking_examples(run, "grid_ranker", method)
    kinds = {"torch": GRID_RANKERS[method.ranker]}
    if method.ranker in run.settings["baselines"]:
        kinds["scikit_learn"] = REGRESSORS[method.ranker]
    rankers, figures = {name: kind(run.settings["selected_features"]) for name, kind in kinds.items()}, {}
    for name, ranker in rankers.items():
        ranker.fit(training["features"], training["severity"])
        figures[f"spearman_{name}"] = spearmanr(
            ranker(validation["features"]).detach(), validation["severity"]
        ).statistic
    run.report(part := f"ranker_{method.ranker}", figures)
    bundle.save_part(run.model, part, rankers["torch"].state_dict(), "simulated")


def thesis(run: Run) -> None:
    """All of the above, with the rankers on the features of `preset=thesis`."""
    for variant in VARIANTS:
        regions(run, variant)
    screenshot(run)
    radii(run, THESIS)
    for name in GRID_RANKERS:
        grid_ranker(run, replace(THESIS, ranker=name))
