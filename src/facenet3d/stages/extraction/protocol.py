"""The extraction stage."""

from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from jaxtyping import Float
from torch import Tensor

from facenet3d.geometry.transforms import Similarity
from facenet3d.stages.extraction.cropping import Crop
from facenet3d.stages.inputs import ScanBatch
from facenet3d.stages.landmarks.prediction import FusedPrediction
from facenet3d.stages.needs import Models

NO_FACE = "no face was found in the scan"
#: Below this logit of a face detector there is no face at all.
NO_FACE_SCORE = -2.0


@dataclass(frozen=True)
class FoundFaces:
    """Where the face is in each scan."""

    unit_from_scan: Similarity
    #: Figures for `result.json`, and for the checks behind `status`.
    quality: dict[str, Float[Tensor, " B"]] = field(default_factory=dict)


@runtime_checkable
class ExtractionMethod(Protocol):
    """`extraction=`: from raw scans to crops. If a stage needs the landmark network, that runs between the steps."""

    def find(self, scans: ScanBatch, models: Models) -> FoundFaces:
        """The pose and size of each face."""

    def crop(self, scans: ScanBatch, found: FoundFaces, prediction: FusedPrediction | None) -> Crop:
        """Each face alone, on the unit face. With a `prediction`, `found` has that network's better pose."""
