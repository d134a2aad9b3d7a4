"""The region detector of the 2011 paper."""

from jaxtyping import Float
from torch import Tensor

from facenet3d.core.ranges import Count
from facenet3d.models.soft_tree import SoftTrees
from facenet3d.stages.regions import signatures
from facenet3d.stages.regions.protocol import MODELS, RegionDetector


class HammingDetector(RegionDetector):
    """`regions=hamming`: H and K after Hamming windows, scored by trees of this depth."""

    def __init__(self, depth: Count = 5) -> None:
        super().__init__(SoftTrees(2 + 2 * len(signatures.HAMMING_RADII_MM), len(MODELS), depth))

    def signature(self, sample: signatures.PointSample) -> Float[Tensor, "B N D"]:
        return signatures.smoothed_curvatures(sample)
