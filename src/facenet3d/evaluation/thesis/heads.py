"""The differentiable region heads beside scikit-learn's classifiers, on the same features."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from facenet3d.baselines.classifiers import CLASSIFIERS, classifier_scores, mean_average_precision
from facenet3d.errors import UsageError
from facenet3d.evaluation.thesis.region_samples import Samples, point_example
from facenet3d.evaluation.thesis.study import Made, Study
from facenet3d.simulation.shards import Shards, joined
from facenet3d.simulation.subjects import Population
from facenet3d.studies.estimates import Table, bootstrap_estimate

_RESAMPLES = 100


def _precision(scores: np.ndarray, labels: np.ndarray, scans: np.ndarray) -> float:
    return mean_average_precision(*(each[scans].reshape(-1, each.shape[-1]) for each in (scores, labels)))


def heads(study: Study) -> Made:
    """The baselines are fitted again on the scans that the bundle's heads learnt from; the shipped ones had `ict`."""
    config = study.config
    if config["folder"]:
        raise UsageError("this experiment runs on simulated scans only")
    population = Population.of(config["population"], config["ict"])
    shards = Shards(Path(config["cache"]), "points", point_example, population, "train", 0, config["training_scans"])
    training, test = (
        joined(each.load(0))
        for each in (shards, replace(shards, split=config["split"], seed=config["seed"], scans=config["scans"]))
    )
    table, labels = Table("heads", "Mean average precision of the 13 landmark models", 3), test["labels"].numpy()
    for baseline, variant in CLASSIFIERS.items():
        samples, features = Samples.of_points(training, variant), test[variant].flatten(0, 1)
        head = study.pipeline(midplane="learning", regions=variant).models.detectors[variant].head.cpu()
        with torch.no_grad():
            start, scores = time.perf_counter(), {"torch": head(features).numpy()}
        table.put(variant, "torch, seconds to score", time.perf_counter() - start)
        if baseline in study.baselines(list(CLASSIFIERS)):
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
