"""The views in which the landmark network sees a face, laid out on the unit face."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.geometry.transforms import Similarity, rotation_from_vector

VIEW_SIZE = 128
_NOSE_AND_LIPS = "prn sn c ls sto sti li al ac sbal nt nm nl cph cpl ch lip"


@dataclass(frozen=True)
class View:
    centre: tuple[float, float, float]
    radius: float
    near: float  # what is farther than this in front of the centre is cut away
    points: str  # the points that this view may place
    left_deg: float = 0.0
    below_deg: float = 0.0
    name: str = ""

    def from_unit_face(self, device: torch.device) -> Similarity:
        pitch, yaw = -torch.tensor([[self.below_deg, 0, 0], [0, self.left_deg, 0]], device=device).deg2rad()
        rotation = rotation_from_vector(pitch) @ rotation_from_vector(yaw)
        return Similarity.looking_at(pitch.new_tensor(self.centre), rotation, pitch.new_tensor(self.radius))

    def places(self, device: torch.device) -> Bool[Tensor, " K"]:
        chosen = anatomy.indices(self.points)
        return torch.tensor([k in chosen for k in range(len(anatomy.POINTS))], device=device)


def _side(side: str, left_deg: float) -> View:
    points = " ".join([*anatomy.MIDLINE, "g md pg", *(f"{name}_{side[0]}" for name in anatomy.PAIRED)])
    return View((0, -0.03, -0.6), 1.3, 1.45, points, left_deg, 6, f"{side}_side")


#: The first view shows every point, and settles the pose for the others.
VIEWS = (
    View((0, 0, -0.3), 1.45, 1.1, " ".join(anatomy.POINTS), below_deg=4, name="whole_face"),
    _side("right", -68),
    _side("left", 68),
    View((0, -0.17, 0.05), 0.72, 0.7, f"g n se md sl en ex {_NOSE_AND_LIPS}", name="close_up"),
    View((0, -0.33, 0.12), 0.47, 0.6, _NOSE_AND_LIPS, below_deg=26, name="from_below"),
)
#: The views that show the whole head, from which it is cropped.
WIDE_VIEWS = VIEWS[:3]
