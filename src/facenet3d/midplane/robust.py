"""The default plane: forehead, eyes, outer cheeks, ears and chin have a say; nose, lips and inner cheeks none."""

from jaxtyping import Float
from torch import Tensor

from facenet3d import anatomy
from facenet3d.geometry.closest import Surface
from facenet3d.landmarks.network import Landmarks
from facenet3d.midplane.plane import Midplane, reflect
from facenet3d.midplane.refinement import Voters, refine_by_mirroring
from facenet3d.models.template import Template
from facenet3d.registration.allen import Registration
from facenet3d.registration.matching import match

_STRIDE = 3
#: `g` and `en` are left out: the network lets them follow a bent nose a little.
#: The say of each landmark, where the whole surface has 1. It halves when the spread reaches `_SURE`.
_SAY = {"ex_r": 0.06, "ex_l": 0.06, "t_r": 0.06, "t_l": 0.06, "pg": 0.04, "gn": 0.04}
_SURE = 0.025
_OTHER_PLANES_TOLERANCE = 0.06


def skin_voters(template: Template, registration: Registration) -> Voters:
    chosen = (template.plane_weight > 0).nonzero()[::_STRIDE, 0]
    area = (template.plane_weight * template.vertex_area)[chosen]
    covered = registration.on_surface[:, chosen] * area / area.sum()
    return Voters(registration.scan_points[:, chosen], registration.normals[:, chosen], covered)


def support_of(surface: Surface, skin: Voters, plane: Midplane) -> Float[Tensor, " B"]:
    """For a plane from elsewhere: the say of the skin that it mirrors onto the scan."""
    mirrored = reflect(skin.points, plane.normal, plane.offset)
    return (skin.weights * match(surface, mirrored, None).weights(_OTHER_PLANES_TOLERANCE)).sum(1)


def robust_plane(
    surface: Surface, skin: Voters, landmarks: Landmarks, tolerances: tuple[float, ...]
) -> tuple[Midplane, Float[Tensor, " B"]]:
    own = [anatomy.index(name) for name in _SAY]
    partners = [anatomy.MIRRORED[k] for k in own]
    sure = landmarks.on_scan / (1 + (landmarks.spread / _SURE).square())
    say = sure.new_tensor(list(_SAY.values())) * sure[:, own].minimum(sure[:, partners])
    return refine_by_mirroring(
        surface, skin, Voters(landmarks.points[:, own], landmarks.points[:, partners], say), tolerances
    )
