"""The pose and size of a face, from its landmarks."""

from jaxtyping import Float
from torch import Tensor

from facenet3d import anatomy
from facenet3d.geometry.transforms import Similarity, procrustes


def unit_face_from(points: Float[Tensor, "... K 3"]) -> Similarity:
    """The transform from the points' frame to the unit face."""
    return procrustes(points.new_tensor(anatomy.UNIT_FACE), points[..., anatomy.STABLE, :]).inverse()
