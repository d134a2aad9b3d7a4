"""The learning method of the 2011 paper."""

from dataclasses import dataclass

from facenet3d.stages.midplane.learning import LearningPlane, ModelNames
from facenet3d.stages.needs import Models, Needs
from facenet3d.stages.regions.hamming import HammingDetector
from facenet3d.stages.regions.protocol import RegionDetector

_PART = "regions_hamming"


@dataclass(frozen=True)
class Learning2011Plane(LearningPlane):
    """`midplane=learning2011`: the learning method from eleven landmarks' regions on Hamming-smoothed curvatures."""

    landmarks: ModelNames = ("n", "prn", "sn", "ls", "sto", "li", "gn", "en", "ex", "ac", "ch")

    needs = Needs(networks={_PART: HammingDetector})

    def detector(self, models: Models) -> RegionDetector:
        return models.networks[_PART]
