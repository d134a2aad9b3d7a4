"""The differentiable region heads beside scikit-learn's classifiers, on the same features."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from facenet3d.data.region_samples import Samples, Signature, point_example
from facenet3d.data.shards import Shards, joined
from facenet3d.evaluation.baselines.classifiers import baselines_for, classifier_scores, mean_average_precision
from facenet3d.evaluation.thesis.study import Made, Study
from facenet3d.studies.estimates import Table, bootstrap_estimate

_RESAMPLES = 100


def _precision(scores: np.ndarray, labels: np.ndarray, scans: np.ndarray) -> float:
    return mean_average_precision(*(each[scans].reshape(-1, each.shape[-1]) for each in (scores, labels)))


def heads(study: Study) -> Made:
    """The baselines are fitted again on the scans that the bundle's heads learnt from; the shipped ones had `ict`."""
    settings, table = study.settings, Table("heads", "Mean average precision of the 13 landmark models", 3)
    for variant in study.with_chosen("regions", settings.detectors):
        detector = study.pipeline(midplane="learning", regions=variant).stages.models.regions
        assert detector is not None
        example = partial(point_example, Signature(detector.cpu()))
        shards = Shards(settings.cache, example, settings.simulated, settings.split, settings.seed, settings.scans or 1)
        test = joined(shards.load(0))
        features, labels = test["features"].flatten(0, 1), test["labels"].numpy()
        with torch.no_grad():
            start, scores = time.perf_counter(), {"torch": detector.head(features).numpy()}
        table.put(variant, "torch, seconds to score", time.perf_counter() - start)
        for baseline in baselines_for(detector.head, settings.baselines):
            samples = Samples.of_points(
                joined(replace(shards, split="train", seed=0, scans=settings.training_scans).load(0))
            )
            start = time.perf_counter()
            scores["scikit-learn"] = classifier_scores(
                baseline, samples.features.numpy(), samples.labels.numpy(), features.numpy()
            )
            table.put(variant, "scikit-learn, seconds to fit and score", time.perf_counter() - start)
        for name, each in scores.items():
            table.put(
                variant,
                name,
                bootstrap_estimate(partial(_precision, each.reshape(labels.shape), labels), len(labels), _RESAMPLES),
            )
    return [table]
