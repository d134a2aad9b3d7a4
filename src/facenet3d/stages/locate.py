"""From crops to landmarks and the registered template."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import pad

from facenet3d import anatomy
from facenet3d.geometry.closest import Surface, dot
from facenet3d.geometry.mesh import MeshBatch, take
from facenet3d.landmarks import geometric
from facenet3d.landmarks.network import Landmarks
from facenet3d.landmarks.placing import snapped
from facenet3d.registration.allen import Registration, register
from facenet3d.settings import Settings
from facenet3d.stages.extract import Extracted
from facenet3d.variants import Models

_SURFACE_POINTS = 45_000
#: The spread of a landmark that is not known at all.
UNKNOWN = 10.0


@dataclass(frozen=True)
class Located:
    surface: Surface
    landmarks: Landmarks  # anatomy.ON_SKIN, first of all
    registration: Registration
    #: The geometric method's 17 points and which were found, if it ran.
    initial: tuple[Float[Tensor, "B 17 3"], Bool[Tensor, "B 17"]] | None = None


def face_surface(meshes: MeshBatch) -> Surface:
    """A crop on the unit face, sampled most densely about the nose and thinly on the scalp."""
    offset = take(meshes.vertices, meshes.faces[:, 0]) - meshes.vertices.new_tensor(anatomy.UNIT_NOSE_TIP)
    return Surface(meshes, _SURFACE_POINTS, 1 / (0.3 + dot(offset, offset)))


def _by_thesis(models: Models, settings: Settings, extracted: Extracted, surface: Surface) -> Located:
    """Chapter 4: the geometric points start the registration, which carries the template's landmarks over."""
    template, count = models.bundle.template, len(geometric.ON_FACE)
    initial, found = geometric.geometric_landmarks(surface.meshes)
    markers = template.points.repeat(len(initial), 1, 1)
    spread = torch.full_like(markers[..., 0], UNKNOWN)
    markers[:, geometric.ON_FACE] = initial[:, :count]
    spread[:, geometric.ON_FACE] = (radii := models.radii["geometric"][:count]).where(found[:, :count], UNKNOWN)
    registration = register(template, surface, markers, spread, settings.registration)

    points, spread = registration.points.clone(), models.radii["deformable"].repeat(len(initial), 1)
    if settings.method.landmarks == "geometric":
        points[:, geometric.ON_FACE] = initial[:, :count].where(found[:, :count, None], points[:, geometric.ON_FACE])
        spread[:, geometric.ON_FACE] = radii
    unknown = points.new_full((len(points), 2), torch.nan)
    cleft = (extracted.sighted.cleft, extracted.sighted.cleft_extent) if extracted.sighted else (unknown, unknown)
    landmarks = snapped(Landmarks(points, spread, torch.ones_like(spread), *cleft), surface)
    return Located(surface, landmarks, registration, (initial, found))


def locate(models: Models, settings: Settings, extracted: Extracted) -> Located:
    surface = face_surface(extracted.crop.meshes)
    if settings.method.landmarks != "network":
        return _by_thesis(models, settings, extracted, surface)
    assert extracted.sighted is not None
    landmarks, skin = snapped(extracted.sighted, surface), slice(len(anatomy.ON_SKIN))
    points, spread = landmarks.points[:, skin], landmarks.spread[:, skin]
    return Located(surface, landmarks, register(models.bundle.template, surface, points, spread, settings.registration))


def geometric_alone(located: Located, reported: Landmarks) -> Landmarks:
    """What `landmarks=geometric` reports: its own points, then the ears'. Every other landmark is absent."""
    assert located.initial is not None
    (initial, found), count = located.initial, len(geometric.ON_FACE)
    own = torch.zeros_like(reported.on_scan, dtype=torch.bool)
    own[:, geometric.ON_FACE] = found[:, :count]
    own, ears = torch.cat([own, found[:, count:]], 1), len(geometric.ON_EARS)
    return replace(
        reported,
        points=torch.cat([reported.points, initial[:, count:]], 1),
        # No training head has labels on the ears, so their error is not known.
        spread=pad(reported.spread, (0, ears), value=torch.nan).where(own, UNKNOWN),
        on_scan=own.float(),
    )
