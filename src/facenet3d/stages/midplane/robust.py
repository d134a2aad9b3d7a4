"""The default plane: forehead, eyes, outer cheeks, ears and chin have a say; nose, lips and inner cheeks none."""

from dataclasses import dataclass
from typing import Annotated

from jaxtyping import Float
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.core.ranges import NOT_EMPTY, Positive
from facenet3d.geometry.closest import Surface
from facenet3d.models.template import Template
from facenet3d.stages.faces import LocatedFaces
from facenet3d.stages.midplane.plane import Midplane, reflect
from facenet3d.stages.midplane.refinement import MirrorPoints, refine_by_mirroring
from facenet3d.stages.needs import Models
from facenet3d.stages.registration.matching import match
from facenet3d.stages.registration.protocol import Registration

_STRIDE = 3
#: `g` and `en` are left out: the network lets them follow a bent nose a little.
#: The say of each landmark, where the whole surface has 1. It halves when the spread reaches `_SURE`.
_SAY = {"ex_r": 0.06, "ex_l": 0.06, "t_r": 0.06, "t_l": 0.06, "pg": 0.04, "gn": 0.04}
_SURE = 0.025
_OTHER_PLANES_TOLERANCE = 0.06


def skin_points(template: Template, registration: Registration) -> MirrorPoints:
    chosen = (template.plane_weight > 0).nonzero()[::_STRIDE, 0]
    area = (template.plane_weight * template.vertex_area)[chosen]
    covered = registration.on_surface[:, chosen] * area / area.sum()
    return MirrorPoints(registration.scan_points[:, chosen], registration.normals[:, chosen], covered)


def support_of(surface: Surface, skin: MirrorPoints, plane: Midplane) -> Float[Tensor, " B"]:
    """For a plane from elsewhere: the say of the skin that it mirrors onto the scan."""
    mirrored = reflect(skin.points, plane.normal, plane.offset)
    return (skin.weights * match(surface, mirrored, None).weights(_OTHER_PLANES_TOLERANCE)).sum(1)


@dataclass(frozen=True)
class RobustPlane:
    """`midplane=robust`: mirror registration of forehead, eyes, outer cheeks and chin."""

    #: One step for each: how far a match may be off, in face widths.
    tolerances: Annotated[tuple[Positive, ...], NOT_EMPTY] = (0.08, 0.05, 0.04, 0.03, 0.03, 0.03)

    def fit(self, surface: Surface, skin: MirrorPoints, points: Tensor, spread: Tensor, on_scan: Tensor) -> Midplane:
        own = [anatomy.index(name) for name in _SAY]
        partners, sure = [anatomy.MIRRORED[k] for k in own], on_scan / (1 + (spread / _SURE).square())
        weights = sure.new_tensor(list(_SAY.values())) * sure[:, own].minimum(sure[:, partners])
        marked = MirrorPoints(points[:, own], points[:, partners], weights)
        return refine_by_mirroring(surface, skin, marked, self.tolerances)

    def __call__(self, faces: LocatedFaces, models: Models) -> Midplane:
        skin, landmarks = skin_points(models.bundle.template, faces.registration), faces.landmarks
        return self.fit(faces.surface, skin, landmarks.points, landmarks.spread, landmarks.on_scan)
