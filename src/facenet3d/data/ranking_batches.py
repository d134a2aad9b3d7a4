"""A ranker's examples and batches."""

from collections.abc import Sequence
from functools import partial

import torch
from numpy.random import Generator

from facenet3d.data.cases import simulated_case
from facenet3d.data.shards import Batch, joined
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.simulation.noise import normal
from facenet3d.simulation.scans import SimulatedScan
from facenet3d.stages.ranking.features import features_of
from facenet3d.stages.ranking.monotone import noisy


def ranking_example(pipeline: Pipeline, _: Generator, scan: SimulatedScan) -> Batch | None:
    """The features as the pipeline finds them, with its errors."""
    features = features_of(pipeline([simulated_case("", scan).annotated])[0])
    return None if features is None else {"features": features, "severity": torch.tensor(scan.subject.cleft.severity)}


class RankingBatches:
    """A ranker's: `features` with noise, and their true `severity`."""

    def draw(self, rng: Generator, shards: Sequence[Batch], size: int) -> Batch:
        examples = joined(shards)
        chosen = torch.from_numpy(rng.integers(len(examples["severity"]), size=size))
        features = noisy(examples["features"][chosen], partial(normal, rng))
        return {"features": features, "severity": examples["severity"][chosen]}

    def validation(self, shards: Sequence[Batch]) -> list[Batch]:
        return [joined(shards)]
