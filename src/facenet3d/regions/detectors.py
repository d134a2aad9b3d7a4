"""The two region detectors: a signature, and a head that scores it for each landmark."""

from collections.abc import Callable
from dataclasses import dataclass

from jaxtyping import Float
from torch import Tensor, nn

from facenet3d.geometry.mesh import MeshBatch
from facenet3d.models.heads import Head
from facenet3d.models.soft_tree import SoftTrees
from facenet3d.models.svm import KernelSVM
from facenet3d.regions import signatures
from facenet3d.regions.components import PAIR_FEATURES, SINGLE_FEATURES
from facenet3d.regions.signatures import Sheet

#: The thesis's twelve landmark models, and the sellion, which its plane uses. A pair has one model.
MODELS = ("n", "se", "prn", "sn", "ls", "sto", "li", "sl", "gn", "en", "ex", "ac", "ch")
#: T_score.
SURE = 0.98


@dataclass(frozen=True)
class Variant:
    signature: Callable[[Sheet], Float[Tensor, "B N D"]]
    head: Callable[[], Head]


VARIANTS = {
    "histograms": Variant(
        signatures.histograms,
        lambda: KernelSVM(len(signatures.HISTOGRAM_RADII_MM) * 3 * signatures.BINS, len(MODELS), centres=512),
    ),
    "hamming": Variant(
        signatures.smoothed_curvatures,
        lambda: SoftTrees(2 + 2 * len(signatures.HAMMING_RADII_MM), len(MODELS), depth=5),
    ),
}


class Detector(nn.Module):
    """The landmark models M_L, with the trees M_S and M_P that know useful single components and pairs."""

    def __init__(self, variant: str) -> None:
        super().__init__()
        self.signature, self.head = VARIANTS[variant].signature, VARIANTS[variant].head()
        self.singles = SoftTrees(SINGLE_FEATURES, len(MODELS), depth=3)
        self.pairs = SoftTrees(PAIR_FEATURES, len(MODELS), depth=3)

    def forward(self, meshes: MeshBatch) -> tuple[Sheet, Float[Tensor, "B M N"]]:
        """Every model's score at every point. `meshes` are in mm and face outward."""
        sheet = Sheet.of(meshes)
        return sheet, self.head.probability(self.signature(sheet)).mT * (sheet.cloud.area[:, None] > 0)
