"""The stages that follow the crop, on a batch of faces. All tensors stay on their device."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d import anatomy
from facenet3d.clock import Clock
from facenet3d.extraction.cropping import Crop
from facenet3d.geometry.closest import Surface, dot
from facenet3d.geometry.mesh import MeshBatch, take
from facenet3d.geometry.transforms import Similarity
from facenet3d.landmarks.network import Landmarks
from facenet3d.landmarks.placing import by_definition, for_site, snapped
from facenet3d.measures.asymmetry import measure_asymmetry
from facenet3d.measures.catalogue import MEASURES, Face
from facenet3d.measures.uncertainty import plausible_faces
from facenet3d.midplane.mirror import Midplane, reflect
from facenet3d.midplane.robust import robust_plane
from facenet3d.models.bundle import Bundle
from facenet3d.ranking.features import rank_features
from facenet3d.registration.allen import Registration, register
from facenet3d.registration.matching import match
from facenet3d.settings import Settings

_SURFACE_POINTS = 45_000
# No severity is known more closely than about a point, whatever the landmarks.
_SEVERITY_SPREAD = 0.5


@dataclass(frozen=True)
class Analysis:
    """Everything lies on the landmarks' unit face; `face_from_unit` makes the mid-facial plane x = 0."""

    landmarks: Landmarks  # anatomy.POINTS
    reported: Landmarks  # the bundle's landmark names
    crop: Crop
    registration: Registration
    midplane: Midplane
    face_from_unit: Similarity
    grid: Float[Tensor, "B 4 rows columns"]
    asymmetry_map: Float[Tensor, "B T"]  # NaN where a vertex or its mirror image is off the scan
    rank_features: Float[Tensor, "B D"]
    #: `MEASURES` and severity, and the spread of each.
    measures: dict[str, Float[Tensor, " B"]]
    spreads: dict[str, Float[Tensor, " B"]]


def face_surface(meshes: MeshBatch) -> Surface:
    """A crop on the unit face, sampled most densely about the nose and thinly on the scalp."""
    offset = take(meshes.vertices, meshes.faces[:, 0]) - meshes.vertices.new_tensor(anatomy.UNIT_NOSE_TIP)
    return Surface(meshes, _SURFACE_POINTS, 1 / (0.3 + dot(offset, offset)))


def _asymmetry_map(surface: Surface, registration: Registration, plane: Midplane) -> Float[Tensor, "B T"]:
    mirrored = reflect(registration.scan_points, plane.normal, plane.offset)
    matches = match(surface, mirrored, None)
    return matches.height.abs().where(matches.covered & registration.on_surface, torch.nan)


def analyze_faces(bundle: Bundle, settings: Settings, crop: Crop, landmarks: Landmarks, clock: Clock) -> Analysis:
    with clock("registration"):
        surface, skin = face_surface(crop.meshes), slice(len(anatomy.ON_SKIN))
        landmarks = snapped(landmarks, surface)
        registration = register(
            bundle.template,
            surface,
            landmarks.points[:, skin],
            landmarks.spread[:, skin],
            settings.registration,
        )
    with clock("plane"):
        plane = robust_plane(bundle.template, surface, registration, landmarks, settings.mirror_tolerances)
        to_face = plane.face_frame()
    with clock("measures"):
        landmarks = by_definition(landmarks, surface, to_face)
        reported = for_site(
            landmarks, bundle.facts.definitions, registration.vertices, registration.on_surface, to_face
        )
        reported = snapped(reported, surface)
        # Areas and severity go by the network's own definitions, so that they mean the same at every site.
        points = to_face(landmarks.points)
        asymmetry = measure_asymmetry(surface, to_face, points)
        ranked, measured = (Face(each, landmarks.has_cleft, asymmetry) for each in (points, to_face(reported.points)))
        features = rank_features(ranked, landmarks.cleft_extent)
        measures = {name: measure.of(measured) for name, measure in MEASURES.items()}
        measures["severity"] = bundle.ranker.severity(features)

        plausible = plausible_faces(measured, reported.spread)
        spreads = {
            name: (measure.of(plausible) - measures[name]).square().mean(0).sqrt() for name, measure in MEASURES.items()
        }
        severities = bundle.ranker.severity(
            rank_features(plausible_faces(ranked, landmarks.spread), landmarks.cleft_extent)
        )
        spreads["severity"] = severities.std(0) + _SEVERITY_SPREAD
        asymmetry_map = _asymmetry_map(surface, registration, plane)
    return Analysis(
        landmarks,
        reported,
        crop,
        registration,
        plane,
        to_face,
        asymmetry.grid,
        asymmetry_map,
        features,
        measures,
        spreads,
    )
