"""The region stage."""

from jaxtyping import Float
from torch import Tensor, nn

from facenet3d.geometry.mesh import MeshBatch
from facenet3d.models.heads import Head
from facenet3d.models.soft_tree import SoftTrees
from facenet3d.stages.regions.components import PAIR_FEATURES, SINGLE_FEATURES
from facenet3d.stages.regions.signatures import PointSample

#: The thesis's twelve landmark models, and the sellion, which its plane uses. A pair has one model.
MODELS = ("n", "se", "prn", "sn", "ls", "sto", "li", "sl", "gn", "en", "ex", "ac", "ch")
#: T_score.
SURE = 0.98


class RegionDetector(nn.Module):
    """`regions=`: the landmark models M_L, with the trees M_S and M_P that know useful components and pairs.

    A subclass defines `signature`, and gives a `head` that scores it for each of the 13 landmark models.
    """

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head
        self.singles = SoftTrees(SINGLE_FEATURES, len(MODELS), depth=3)
        self.pairs = SoftTrees(PAIR_FEATURES, len(MODELS), depth=3)

    def signature(self, sample: PointSample) -> Float[Tensor, "B N D"]:
        """What describes each point. It has no weights, and must not change when the scan is turned."""
        raise NotImplementedError

    def forward(self, meshes: MeshBatch) -> tuple[PointSample, Float[Tensor, "B M N"]]:
        """Every model's score at every point. `meshes` are in mm and face outward."""
        sample = PointSample.of(meshes)
        return sample, self.head.probability(self.signature(sample)).mT * (sample.cloud.area[:, None] > 0)
