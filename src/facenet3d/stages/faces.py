"""A batch of faces on its way through the stages. All lies on the unit face: upright, with the eyes' span 1."""

from dataclasses import dataclass
from functools import cached_property

from jaxtyping import Float
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.geometry.closest import Surface, dot
from facenet3d.geometry.mesh import MeshBatch, take
from facenet3d.stages.extraction.cropping import Crop
from facenet3d.stages.inputs import Known
from facenet3d.stages.landmarks.prediction import FusedPrediction
from facenet3d.stages.landmarks.records import Landmarks
from facenet3d.stages.registration.protocol import Registration

SURFACE_POINTS = 45_000


def nose_density(meshes: MeshBatch) -> Float[Tensor, " F"]:
    """Highest about the nose, and low on the scalp."""
    offset = take(meshes.vertices, meshes.faces[:, 0]) - meshes.vertices.new_tensor(anatomy.UNIT_NOSE_TIP)
    return 1 / (0.3 + dot(offset, offset))


def face_surface(meshes: MeshBatch) -> Surface:
    """Of crops on the unit face."""
    return Surface(meshes, SURFACE_POINTS, nose_density(meshes))


@dataclass(frozen=True)
class CroppedFaces:
    """What a landmark method is given."""

    crop: Crop
    #: The user's labels, if a stage needs them.
    known: Known
    #: The landmark network's, if a stage needs it.
    prediction: FusedPrediction | None = None

    @cached_property
    def surface(self) -> Surface:
        """The crops, ready for closest-point queries."""
        return face_surface(self.crop.meshes)


@dataclass(frozen=True)
class LocatedFaces:
    """What a plane method is given."""

    #: The crops are its `meshes`, and it answers `closest(points)`.
    surface: Surface
    landmarks: Landmarks
    registration: Registration
    #: The user's labels, if a stage needs them.
    known: Known
