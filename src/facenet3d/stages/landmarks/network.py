"""The default landmarks."""

from dataclasses import dataclass

from facenet3d.stages.faces import CroppedFaces
from facenet3d.stages.landmarks.placing import snapped
from facenet3d.stages.landmarks.prediction import Predictor
from facenet3d.stages.landmarks.protocol import Placement
from facenet3d.stages.needs import Models, Needs


@dataclass(frozen=True)
class NetworkLandmarks(Predictor):
    """`landmarks=network`: the landmark network's answers in five depth views, fused."""

    @property
    def needs(self) -> Needs:
        return Needs(prediction=self)

    def __call__(self, faces: CroppedFaces, models: Models) -> Placement:
        assert faces.prediction is not None
        return Placement(snapped(faces.prediction, faces.surface), tells_cleft=True, tip_at_apex=True)
