"""The default extraction."""

from dataclasses import dataclass
from typing import Annotated

from facenet3d.core.ranges import Count, Range
from facenet3d.models.finder import FaceFinder
from facenet3d.stages.extraction.cropping import Crop, crop_face
from facenet3d.stages.extraction.finding import find_face
from facenet3d.stages.extraction.protocol import NO_FACE, NO_FACE_SCORE, FoundFaces
from facenet3d.stages.inputs import ScanBatch
from facenet3d.stages.landmarks.pose import unit_face_from_three
from facenet3d.stages.landmarks.prediction import FusedPrediction, Predictor
from facenet3d.stages.needs import Models, Needs, require

_FALLING = Range(
    "a list of numbers that fall from at most 100",
    lambda counts: 0 < max(counts, default=0) <= 100 and list(counts) == sorted(counts, reverse=True),
)


@dataclass(frozen=True)
class NetworkExtraction:
    """`extraction=network`: the face finder, then a crop by the landmark network's labels."""

    #: Over the whole scan, and then about the candidates.
    points: Count = 60_000
    close_points: Count = 20_000
    #: How many candidates get each further look, upright and at the usual size.
    looks: Annotated[tuple[Count, ...], _FALLING] = (10, 5, 3)

    needs = Needs(networks={"finder": FaceFinder}, prediction=Predictor())

    def find(self, scans: ScanBatch, models: Models) -> FoundFaces:
        if scans.is_anchored:
            return FoundFaces(unit_face_from_three(scans.known.anchors, "ex prn"))
        found = find_face(models.networks["finder"], scans.meshes, self.points, self.close_points, self.looks)
        require(found.quality["face_score"] > NO_FACE_SCORE, NO_FACE)
        return found

    def crop(self, scans: ScanBatch, found: FoundFaces, prediction: FusedPrediction | None) -> Crop:
        assert prediction is not None
        return crop_face(found.unit_from_scan.move(prediction.meshes), prediction)
