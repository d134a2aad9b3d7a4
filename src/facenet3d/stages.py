"""The stages in order, on a batch of meshes that each hold a face. All tensors stay on their device."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d import anatomy
from facenet3d.clock import Clock
from facenet3d.extraction.cropping import Crop
from facenet3d.geometry.closest import Surface, dot
from facenet3d.geometry.mesh import take
from facenet3d.geometry.transforms import Similarity
from facenet3d.landmarks.network import Landmarks
from facenet3d.measures.asymmetry import Asymmetry, measure_asymmetry, mirror_distance
from facenet3d.midplane.mirror import Midplane, refine_by_mirroring
from facenet3d.models.bundle import Bundle
from facenet3d.ranking.features import rank_features
from facenet3d.registration.allen import Registration, register
from facenet3d.settings import Settings

_SURFACE_POINTS = 45_000
# On the unit face. A landmark is put on the surface if that is within this distance plus its spread.
_SNAP = 0.025
_PLANE_STRIDE = 3


@dataclass(frozen=True)
class Analysis:
    """`face_from_unit` leads from the landmarks' unit face, where everything here lies, to one with x = 0."""

    landmarks: Landmarks
    crop: Crop
    registration: Registration
    midplane: Midplane
    face_from_unit: Similarity
    asymmetry: Asymmetry
    asymmetry_map: Float[Tensor, "B T"]
    rank_features: Float[Tensor, "B D"]
    severity: Float[Tensor, " B"]


def _snapped(landmarks: Landmarks, surface: Surface) -> Landmarks:
    """The landmarks on the scan. One with no surface near it is not on the scan, whatever the network says."""
    found = surface.closest(landmarks.points, 8)
    on_scan = landmarks.on_scan * (found.distances < _SNAP + landmarks.spread)
    points = torch.where(on_scan[..., None] > 0.5, found.points, landmarks.points)
    return replace(landmarks, points=points, on_scan=on_scan)


def analyze_faces(
    bundle: Bundle, settings: Settings, crop: Crop, landmarks: Landmarks, clock: Clock
) -> Analysis:
    template, skin = bundle.template, slice(len(anatomy.ON_SKIN))
    with clock("registration"):
        # The sample is densest about the nose and mouth, and thin on the scalp.
        offset = take(crop.meshes.vertices, crop.meshes.faces[:, 0]) - template.points[anatomy.index("sn")]
        surface = Surface(crop.meshes, _SURFACE_POINTS, 1 / (0.3 + dot(offset, offset)))
        landmarks = _snapped(landmarks, surface)
        registration = register(
            template, surface, landmarks.points[:, skin], landmarks.spread[:, skin], settings.registration
        )
    with clock("plane"):
        voters = (template.plane_weight > 0).nonzero()[::_PLANE_STRIDE, 0]
        weights = template.plane_weight * template.vertex_area
        weights = registration.on_surface[:, voters] * weights[voters] / weights[voters].sum()
        points, normals = registration.scan_points[:, voters], registration.normals[:, voters]
        midplane = refine_by_mirroring(surface, points, normals, weights, settings.mirror_tolerances)
    with clock("measures"):
        face_from_unit = midplane.face_frame()
        points = face_from_unit(landmarks.points)
        asymmetry = measure_asymmetry(surface, face_from_unit, points)
        asymmetry_map = mirror_distance(surface, face_from_unit, face_from_unit(registration.scan_points))
        features = rank_features(asymmetry, points, landmarks.cleft_extent)
        severity = bundle.ranker.severity(features)
    return Analysis(
        landmarks, crop, registration, midplane, face_from_unit, asymmetry, asymmetry_map, features, severity
    )
