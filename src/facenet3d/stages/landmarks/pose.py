"""The pose and size of a face, from its landmarks."""

from jaxtyping import Float
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.geometry.transforms import Similarity, procrustes


def unit_face_from(points: Float[Tensor, "... K 3"], weights: Tensor | None = None) -> Similarity:
    """The transform from the points' frame to the unit face. `weights` are those of the stable points."""
    return procrustes(points.new_tensor(anatomy.UNIT_FACE), points[..., anatomy.STABLE, :], weights).inverse()


def unit_face_from_three(points: Float[Tensor, "... 3 3"], names: str) -> Similarity:
    """The same, roughly, from a pair and the nose tip."""
    return procrustes(points.new_tensor(anatomy.unit_points(names)), points).inverse()
