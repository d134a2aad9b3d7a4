"""The region detector of thesis §5.1 and §5.2."""

from jaxtyping import Float
from torch import Tensor

from facenet3d.core.ranges import Count
from facenet3d.models.svm import KernelSVM
from facenet3d.stages.regions import signatures
from facenet3d.stages.regions.protocol import MODELS, RegionDetector


class HistogramDetector(RegionDetector):
    """`regions=histograms`: multi-scale histograms, scored by an SVM with so many support vectors."""

    def __init__(self, centres: Count = 512) -> None:
        super().__init__(KernelSVM(len(signatures.HISTOGRAM_RADII_MM) * 3 * signatures.BINS, len(MODELS), centres))

    def signature(self, sample: signatures.PointSample) -> Float[Tensor, "B N D"]:
        return signatures.histograms(sample)
