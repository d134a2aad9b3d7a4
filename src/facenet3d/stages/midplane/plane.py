"""The mid-facial plane of a batch of faces."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.geometry.mesh import tensor_of
from facenet3d.geometry.transforms import Similarity, frame_from_axes


@dataclass(frozen=True)
class Midplane:
    """n · p = offset, with unit n toward the subject's left. Both are NaN where a method found no plane."""

    normal: Float[Tensor, "B 3"]
    offset: Float[Tensor, " B"]
    #: The share of the forehead, eyes, outer cheeks and chin that it mirrors onto the scan, if the method knows it.
    support: Float[Tensor, " B"] | None = None

    @classmethod
    def through(cls, point: Float[Tensor, "B 3"], normal: Float[Tensor, "B 3"]) -> "Midplane":
        """The plane through a point. The normal may have any length, and is turned toward +x."""
        point, normal = tensor_of(point), tensor_of(normal)
        normal = normal / normal.norm(dim=1, keepdim=True).copysign(normal[:, :1])
        return cls(normal, (normal * point).sum(1))

    def face_frame(self) -> Similarity:
        """The least turn and shift that make this plane x = 0."""
        forward = torch.linalg.cross(self.normal, self.normal.new_tensor([0, 1, 0]).expand_as(self.normal))
        axes = frame_from_axes(forward, torch.linalg.cross(forward, self.normal))
        return Similarity.looking_at(self.normal * self.offset[:, None], axes, torch.ones_like(self.offset))


def reflect(points: Float[Tensor, "B N 3"], normal: Float[Tensor, "B 3"], offset: Tensor) -> Float[Tensor, "B N 3"]:
    return points - 2 * (points @ normal[..., None] - offset[:, None, None]) * normal[:, None]
