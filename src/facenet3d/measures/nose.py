"""The nose descriptors of thesis §8.2, from landmarks in a frame whose mid-facial plane is x = 0."""

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d import anatomy
from facenet3d.geometry.transforms import angle_deg


def alpha_deg(points: Float[Tensor, "B K 3"]) -> Float[Tensor, " B"]:
    """Eq. 8.4: the angle prn-sn-ac_l less the angle prn-sn-ac_r."""
    prn, sn, right, left = points[:, anatomy.indices("prn sn ac")].unbind(1)
    return angle_deg(prn - sn, left - sn) - angle_deg(prn - sn, right - sn)


def tip_deviation(points: Float[Tensor, "B K 3"]) -> Float[Tensor, " B"]:
    """d_p, positive toward the subject's left."""
    return points[:, anatomy.index("prn"), 0]


def beta_deg(points: Float[Tensor, "B K 3"]) -> Float[Tensor, " B"]:
    """The angle between the plane through n, prn and sn and the mid-facial plane."""
    n, prn, sn = points[:, anatomy.indices("n prn sn")].unbind(1)
    normal = torch.linalg.cross(n - prn, sn - prn)
    return torch.atan2(normal[:, 1:].norm(dim=1), normal[:, 0].abs()).rad2deg()
