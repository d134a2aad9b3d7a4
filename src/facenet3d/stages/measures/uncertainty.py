"""Carrying the landmarks' errors into the measures, by evaluating them on faces that are equally likely."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.stages.measures.catalogue import Face

_DRAWS = 48
# The plane's error in face widths, at the nose, for each unit of the landmarks' median spread.
_PLANE_ERROR = 0.3


@cache
def _draws(count: int, device: torch.device) -> Float[Tensor, "S 1 K 3"]:
    """Always the same, so that an interval depends on nothing but its scan."""
    return torch.from_numpy(np.random.default_rng(0).standard_normal((_DRAWS, 1, count + 1, 3), np.float32)).to(device)


def plausible_faces(face: Face, spread: Float[Tensor, "B K"]) -> Face:
    """The face with a first dimension of draws, in which landmarks and plane are off as they may be."""
    draws = _draws(spread.shape[1], spread.device)
    plane = draws[..., -1, :] * (_PLANE_ERROR * spread.median(1).values[:, None])
    sideways = plane[..., :1] + (plane[..., None, 1:] * face.points[..., 1:]).sum(-1)
    points = (
        face.points
        + draws[..., :-1, :] * (spread[..., None] / 3**0.5)
        + sideways[..., None] * spread.new_tensor([1, 0, 0])
    )
    # A tilted plane changes the surface measures by about as much as it moves.
    asymmetry = face.asymmetry
    change = plane[..., 0] / asymmetry.pd.clamp_min(0.005)
    scaled = {name: (getattr(asymmetry, name) * (1 + change)).abs() for name in ("pd", "rd", "ad_deg")}
    return Face(points, face.cleft, replace(asymmetry, **scaled))
