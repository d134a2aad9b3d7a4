"""The nose tip by its geometric definition, which owes nothing to what faces usually look like."""

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.rendering import pixel_centres, rasterize
from facenet3d.geometry.transforms import Similarity

# In face widths: how far around the rough tip to look.
_REACH = 0.14
_SIZE = 40


def apex_x(meshes: MeshBatch, tip: Float[Tensor, "B 3"], face_width: Tensor, cap: float) -> Float[Tensor, " B"]:
    """The x of the middle of the most forward cap near `tip`, for meshes in the face frame.

    `cap` is its height in face widths.
    """
    upright = torch.eye(3, device=tip.device).expand(len(tip), 3, 3)
    view = Similarity.looking_at(tip, upright, _REACH * face_width)
    depth = rasterize(view.move(meshes), _SIZE, near=0.3).depth
    x, y = pixel_centres(_SIZE, tip.device).unbind(-1)
    # The window keeps a jutting lip below the nose out of it.
    window = (y / 0.45).square().square() + (x / 0.9).square().square().square()
    weights = (depth * (_REACH / cap) - window).flatten(1).softmax(1)
    return tip[:, 0] + _REACH * face_width * (weights @ x.flatten())
