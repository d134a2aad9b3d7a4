"""The stage that measures the surface's asymmetry. Every other measure is a formula of landmarks."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from jaxtyping import Float
from torch import Tensor

from facenet3d.geometry.closest import Surface
from facenet3d.geometry.transforms import Similarity


@dataclass(frozen=True)
class Asymmetry:
    """The surface measures of thesis chapters 7 and 8."""

    #: RD, AD, CD and ED from bridge to mouth: rows from the top, columns from the plane; NaN in an empty patch.
    grid: Float[Tensor, "B 4 10 10"]
    pd: Float[Tensor, " B"]
    rd: Float[Tensor, " B"]
    ad_deg: Float[Tensor, " B"]


@runtime_checkable
class AsymmetryMethod(Protocol):
    """`measures=`: in face widths. `surface` is on the unit face, and `landmarks` in the frame whose plane is x = 0."""

    def __call__(
        self, surface: Surface, face_from_unit: Similarity, landmarks: Float[Tensor, "B K 3"]
    ) -> Asymmetry: ...
