"""Training a region detector's differentiable classifiers."""

from torch import Tensor

from facenet3d.data.shards import Batch
from facenet3d.evaluation.baselines.classifiers import mean_average_precision
from facenet3d.training.module import NetworkModule


class HeadModule(NetworkModule):
    """Trains an SVM or soft trees on labelled samples."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return {"classification": self.network.loss(batch["features"], batch["labels"].clamp_min(0), batch["weights"])}

    def figures(self, batch: Batch) -> dict[str, float]:
        scores = self.network(batch["features"]).float().cpu().numpy()
        return {"average_precision": mean_average_precision(scores, batch["labels"].cpu().numpy())}
