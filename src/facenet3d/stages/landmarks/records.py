"""The landmarks of a batch of faces."""

from dataclasses import dataclass

from jaxtyping import Bool, Float
from torch import Tensor

from facenet3d.core import anatomy

#: Above this probability a side has a cleft.
CLEFT_PROBABILITY = 0.6
#: The spread of a landmark that is not known at all.
UNKNOWN = 10.0


@dataclass(frozen=True)
class Landmarks:
    """On the unit face, in the order of `anatomy.ON_SKIN`. `landmarks["prn"]` is one of them, (B, 3)."""

    points: Float[Tensor, "B K 3"]
    #: In proportion to the expected error, in face widths.
    spread: Float[Tensor, "B K"]
    #: The probability that the scan has skin there.
    on_scan: Float[Tensor, "B K"]
    #: The probability of a cleft on the right and on the left. NaN, like the next, where the method cannot tell.
    cleft: Float[Tensor, "B 2"]
    cleft_extent: Float[Tensor, "B 2"]

    def __getitem__(self, name: str) -> Float[Tensor, "B 3"]:
        return self.points[:, anatomy.index(name)]

    @property
    def has_cleft(self) -> Bool[Tensor, "B 2"]:
        return self.cleft > CLEFT_PROBABILITY
