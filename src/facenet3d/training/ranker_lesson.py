"""Training RankNet on pairs of scans in their true order."""

from dataclasses import dataclass

import torch
from numpy.random import Generator
from PIL import Image, ImageDraw
from scipy.stats import spearmanr
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from facenet3d.findings import Centred
from facenet3d.formats.scans import scan_from_arrays
from facenet3d.models.ranknet import REFERENCE_SCORES, RankNet
from facenet3d.pipeline import Pipeline, UnfitError
from facenet3d.simulation.noise import normal
from facenet3d.simulation.scans import SimulatedScan
from facenet3d.training.loop import Batch

_PLOT_PX = 320
# Real faces are not simulated ones. Noise on every feature keeps the ranker from leaning on a few.
_FEATURE_NOISE = 0.4


def ranking_example(pipeline: Pipeline, _: Generator, scan: SimulatedScan) -> Batch | None:
    """The features as the pipeline finds them, with its errors."""
    try:
        read = scan_from_arrays(scan.mesh.vertices.numpy(), scan.mesh.faces.numpy())
        analysis = pipeline.run_stages([Centred.of(read)])[1]
    except UnfitError:
        return None
    features = analysis.rank_features[0].cpu()
    return (
        {"features": features, "severity": torch.tensor(scan.subject.cleft.severity)}
        if features.isfinite().all()
        else None
    )


def joined(shards: list[Batch]) -> Batch:
    return {key: torch.cat([shard[key] for shard in shards]) for key in shards[0]}


@dataclass(frozen=True)
class RankerLesson:
    training: Batch
    validation: Batch

    def batch(self, rng: Generator, size: int) -> Batch:
        chosen = torch.from_numpy(rng.integers(len(self.training["severity"]), size=size))
        features = self.training["features"][chosen]
        return {
            "features": features * (_FEATURE_NOISE * normal(rng, *features.shape)).exp(),
            "severity": self.training["severity"][chosen],
        }

    def losses(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        """Cross entropy over every ordered pair of the batch."""
        score, truth = network(batch["features"]), batch["severity"]
        worse = (truth[:, None] > truth).float()
        entropy = binary_cross_entropy_with_logits(score[:, None] - score, worse, worse, reduction="sum")
        return {"pairs": entropy / worse.sum().clamp_min(1)}

    def validate(self, network: nn.Module, device: torch.device) -> tuple[dict[str, float], Image.Image]:
        score, truth = network(self.validation["features"].to(device)).cpu(), self.validation["severity"]
        plot = Image.new("RGB", (_PLOT_PX, _PLOT_PX), "white")
        draw = ImageDraw.Draw(plot)
        draw.text((4, 4), "score (up) against true severity (right)", "black")
        across, up = (10 + (_PLOT_PX - 30) * (x - x.min()) / (x.max() - x.min() + 1e-9) for x in (truth, score))
        for centre in zip(across.tolist(), (_PLOT_PX - up).tolist(), strict=True):
            draw.circle(centre, 2, "blue")
        return {"spearman": float(spearmanr(score, truth).statistic)}, plot

    @torch.no_grad()
    def scale_features(self, network: RankNet) -> None:
        network.typical.copy_(self.training["features"].mean(0).clamp_min(1e-6))

    @torch.no_grad()
    def freeze_reference(self, network: RankNet) -> None:
        """Makes the training cohort the reference of the severity scale."""
        network.reference.copy_(
            network(self.training["features"]).quantile((torch.arange(REFERENCE_SCORES) + 0.5) / REFERENCE_SCORES)
        )
