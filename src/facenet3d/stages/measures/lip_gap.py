"""How much of the upper lip is missing, from the surface alone. A groove and an open gap count alike."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import max_pool1d

from facenet3d.core import anatomy
from facenet3d.geometry.filters import smoothstep
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.rendering import pixel_centres, rasterize
from facenet3d.geometry.transforms import Similarity

# In face widths: the half width of the picture, and the depths at which a dip begins and has become a gap.
_RADIUS, _SHALLOW, _DEEP = 0.48, 0.008, 0.06
_SIZE = 112
# The bridge is true only away from the picture's edges.
_HALF_WIDTH = 0.28
# The widest gap that is bridged, in pixels: a third of a face width.
_BRIDGE_PX = 41


def lip_gap(meshes: MeshBatch, points: Float[Tensor, "B K 3"]) -> Float[Tensor, "B 2"]:
    """The mean width of the gap right and left of the philtrum, from the nostril floors down to Cupid's bow."""
    top, bottom = (points[:, anatomy.indices(names)].mean(1) for names in ("sn sbal", "cph cpl"))
    upright = torch.eye(3, device=points.device).expand(len(points), 3, 3)
    centre = (top + bottom) / 2 * points.new_tensor([0, 1, 1])
    view = Similarity.looking_at(centre, upright, torch.full_like(centre[:, 0], _RADIUS))
    depth = rasterize(view.move(meshes), _SIZE).depth * _RADIUS
    bridged = -max_pool1d(-max_pool1d(depth, _BRIDGE_PX, 1, _BRIDGE_PX // 2), _BRIDGE_PX, 1, _BRIDGE_PX // 2)
    x, y = (pixel_centres(_SIZE, points.device) * _RADIUS).unbind(-1)
    half_height = ((top - bottom)[:, 1, None] / 2).clamp_min(0.02)
    rows = smoothstep(y[:, 0].abs() / half_height, 1.0, 0.6)
    across = (rows[:, None] @ smoothstep(bridged - depth, _SHALLOW, _DEEP))[:, 0] / rows.sum(1, keepdim=True)
    across = across * (x[0].abs() < _HALF_WIDTH)
    left = smoothstep(x[0] - points[:, anatomy.index("ls"), :1], -0.01, 0.01)
    return torch.stack([across * (1 - left), across * left], 1).sum(2) * (2 * _RADIUS / _SIZE)
