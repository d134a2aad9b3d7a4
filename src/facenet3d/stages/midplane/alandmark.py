"""The a-lmk method of thesis §6.1."""

from dataclasses import dataclass
from typing import Annotated

from jaxtyping import Float
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.core.ranges import NOT_EMPTY, one_of
from facenet3d.stages.faces import LocatedFaces
from facenet3d.stages.midplane.fitting import Evidence, fit_plane
from facenet3d.stages.midplane.plane import Midplane
from facenet3d.stages.needs import Models


@dataclass(frozen=True)
class LandmarkPlane:
    """`midplane=alandmark`: eq. 5.3 on automatic landmarks, through the single ones and across the pairs."""

    singles: tuple[Annotated[str, one_of(anatomy.MIDLINE)], ...] = ("gn",)
    pairs: Annotated[tuple[Annotated[str, one_of(anatomy.PAIRED)], ...], NOT_EMPTY] = ("en", "ex")

    def of_points(self, points: Float[Tensor, "B K 3"]) -> Midplane:
        """A landmark that is missing is NaN."""
        singles, paired = (points[:, anatomy.indices(" ".join(names))] for names in (self.singles, self.pairs))
        right, left = paired[:, ::2], paired[:, 1::2]
        found = singles.isfinite().all(-1), (right + left).isfinite().all(-1)
        return fit_plane(Evidence.of(singles, found[0], (right, left), found[1]))

    def __call__(self, faces: LocatedFaces, models: Models) -> Midplane:
        return self.of_points(faces.landmarks.points)
