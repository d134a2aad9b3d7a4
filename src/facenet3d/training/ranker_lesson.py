"""Training RankNet on pairs of scans in their true order."""

from dataclasses import dataclass
from functools import partial

import torch
from numpy.random import Generator
from PIL import Image, ImageDraw
from scipy.stats import spearmanr
from torch import Tensor, nn

from facenet3d.evaluation.cases import simulated_case
from facenet3d.models.ranknet import MonotoneRankNet, noisy
from facenet3d.pipeline import Pipeline
from facenet3d.ranking.features import features_of
from facenet3d.simulation.noise import normal
from facenet3d.simulation.scans import SimulatedScan
from facenet3d.training.loop import Batch

_PLOT_PX = 320


def ranking_example(pipeline: Pipeline, _: Generator, scan: SimulatedScan) -> Batch | None:
    """The features as the pipeline finds them, with its errors."""
    features = features_of(pipeline([simulated_case("", scan).annotated])[0])
    return None if features is None else {"features": features, "severity": torch.tensor(scan.subject.cleft.severity)}


@dataclass(frozen=True)
class RankerLesson:
    training: Batch
    validation: Batch

    def batch(self, rng: Generator, size: int) -> Batch:
        chosen = torch.from_numpy(rng.integers(len(self.training["severity"]), size=size))
        features = self.training["features"][chosen]
        return {
            "features": noisy(features, partial(normal, rng)),
            "severity": self.training["severity"][chosen],
        }

    def losses(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        assert isinstance(network, MonotoneRankNet)
        return {"pairs": network.loss(batch["features"], batch["severity"])}

    def validate(self, network: nn.Module, device: torch.device) -> tuple[dict[str, float], Image.Image]:
        score, truth = network(self.validation["features"].to(device)).cpu(), self.validation["severity"]
        plot = Image.new("RGB", (_PLOT_PX, _PLOT_PX), "white")
        draw = ImageDraw.Draw(plot)
        draw.text((4, 4), "score (up) against true severity (right)", "black")
        across, up = (10 + (_PLOT_PX - 30) * (x - x.min()) / (x.max() - x.min() + 1e-9) for x in (truth, score))
        for centre in zip(across.tolist(), (_PLOT_PX - up).tolist(), strict=True):
            draw.circle(centre, 2, "blue")
        return {"spearman": float(spearmanr(score, truth).statistic)}, plot
