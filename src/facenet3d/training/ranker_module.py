"""Training the default ranker on pairs of scans in their true order."""

from PIL.Image import Image
from scipy.stats import spearmanr
from torch import Tensor

from facenet3d.data.shards import Batch
from facenet3d.training.module import NetworkModule
from facenet3d.training.previews import scatter_plot


class RankerModule(NetworkModule):
    """Trains a `MonotoneRankNet` on `RankingBatches`."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return {"pair_order": self.network.loss(batch["features"], batch["severity"])}

    def figures(self, batch: Batch) -> dict[str, float]:
        score = self.network(batch["features"]).float().cpu()
        return {"severity_spearman": float(spearmanr(score, batch["severity"].cpu()).statistic)}

    def picture(self, batch: Batch) -> Image:
        score = self.network(batch["features"]).float().cpu()
        return scatter_plot(batch["severity"].cpu(), score, "score (up) against true severity (right)")
