"""Training a differentiable classifier on labelled samples."""

import torch
from numpy.random import Generator
from torch import Tensor, nn

from facenet3d.baselines.classifiers import mean_average_precision
from facenet3d.evaluation.thesis.region_samples import Samples
from facenet3d.models.heads import Head
from facenet3d.training.loop import Batch


class HeadLesson:
    def __init__(self, training: Samples, validation: Samples) -> None:
        self.training, self.validation, self._weights = training, validation, training.weights()

    def batch(self, rng: Generator, size: int) -> Batch:
        chosen = torch.from_numpy(rng.integers(len(self._weights), size=size))
        return {
            "features": self.training.features[chosen],
            "labels": self.training.labels[chosen].clamp_min(0),
            "weights": self._weights[chosen] * (len(self._weights) / size),
        }

    def losses(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        assert isinstance(network, Head)
        return {"head": network.loss(**batch)}

    def validate(self, network: nn.Module, device: torch.device) -> tuple[dict[str, float], None]:
        scores = network(self.validation.features.to(device)).cpu()
        return {"average_precision": mean_average_precision(scores.numpy(), self.validation.labels.numpy())}, None
