"""The final clean-up of thesis §9.3.5: the standard box, then thresholds on the normal and the hue."""

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.geometry.mesh import MeshBatch, sum_by, take, vertex_normals
from facenet3d.geometry.topology import connected_components
from facenet3d.stages.extraction.cropping import LARGE_PIECE_AREA, inside_box

# On the unit face. Both thresholds hold only outside the face and below the ears, so that they never cut into lips
# or chin, or into hair and eyes.
_BELOW_EARS, _CHIN_HALF_WIDTH, _FACE_BACK = -0.45, 0.3, -0.6
_CHEEK, _CHEEK_RADIUS = (0.45, -0.15, -0.05), 0.18


def _hue(colours: Float[Tensor, "V 3"]) -> Float[Tensor, "V 2"]:
    """The direction of the hue on the colour wheel, as long as the colour is saturated; NaN without colour."""
    red, green, blue = colours.unbind(1)
    return torch.stack([red - (green + blue) / 2, (green - blue) * 3**0.5 / 2], 1)


def clean_up(
    meshes: MeshBatch, chin_height: Float[Tensor, " B"], colours: Float[Tensor, "V 3"], upward: float, hue_deg: float
) -> MeshBatch:
    """`meshes` are on the unit face and face outward."""
    meshes, kept = meshes.select(meshes.all_corners(inside_box(meshes, chin_height)))
    x, y, z = meshes.vertices.unbind(1)
    above_chin = y - take(chin_height, meshes.vertex_owner)
    in_face = (x.abs() < _CHIN_HALF_WIDTH + above_chin) & (above_chin > 0.03) & (z > _FACE_BACK)

    hue = _hue(take(colours, kept))
    on_cheek = (torch.stack([x.abs(), y, z], 1) - x.new_tensor(_CHEEK)).norm(dim=1) < _CHEEK_RADIUS
    cheek = take(sum_by(hue.nan_to_num() * on_cheek[:, None], meshes.vertex_owner, meshes.size), meshes.vertex_owner)
    other_hue = (hue * cheek).sum(1) < x.new_tensor(hue_deg).deg2rad().cos() * hue.norm(dim=1) * cheek.norm(dim=1)
    foreign = (
        ((vertex_normals(meshes.vertices, meshes.faces)[:, 1] > upward) | other_hue) & (y < _BELOW_EARS) & ~in_face
    )
    meshes, _ = meshes.select(meshes.all_corners(~foreign))

    a, b, c = meshes.faces.unbind(1)
    piece = take(connected_components(torch.cat([a, a]), torch.cat([b, c]), len(meshes.vertices)), a)
    return meshes.select(take(sum_by(meshes.areas(), piece, len(meshes.vertices)), piece) > LARGE_PIECE_AREA)[0]
