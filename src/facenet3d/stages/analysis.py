"""All stages on a batch of scans."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from facenet3d import anatomy, checks
from facenet3d.clock import Clock
from facenet3d.extraction.cropping import Crop
from facenet3d.geometry.transforms import Similarity
from facenet3d.inputs import Inputs
from facenet3d.landmarks import geometric
from facenet3d.landmarks.network import Landmarks
from facenet3d.landmarks.placing import at_apex, beyond_edge, for_site, snapped, with_whole_bows
from facenet3d.measures.lip_gap import lip_gap
from facenet3d.midplane.plane import Midplane
from facenet3d.registration.allen import Registration
from facenet3d.settings import Settings
from facenet3d.stages.extract import Extracted, extract_faces
from facenet3d.stages.locate import Located, geometric_alone, locate
from facenet3d.stages.measure import Measured, asymmetry_map, measure_faces
from facenet3d.stages.planes import find_plane
from facenet3d.variants import Models


@dataclass(frozen=True)
class Analysis:
    """Everything lies on the unit face; `face_from_unit` makes the mid-facial plane x = 0."""

    unit_from_scan: Similarity
    face_from_unit: Similarity
    landmarks: Landmarks  # anatomy.ON_SKIN, first of all
    reported: Landmarks
    names: tuple[str, ...]  # of the reported landmarks
    beyond_edge: Bool[Tensor, "B K"]  # of `landmarks`
    crop: Crop
    registration: Registration
    measured: Measured
    asymmetry_map: Float[Tensor, "B T"]
    quality: dict[str, Float[Tensor, " B"]]


def _cleft_by_nose_tip(landmarks: Landmarks, face_from_unit: Similarity) -> Landmarks:
    """§8.2.4: a cleft pushes the tip to the other side. A straight nose rules out neither none nor two."""
    aside = face_from_unit(landmarks.points)[:, anatomy.index("prn"), :1] * landmarks.points.new_tensor([1, -1])
    return replace(landmarks, cleft=torch.where(aside > checks.CLEFT_TIP_DEVIATION, 1.0, torch.nan))


def conclude(
    models: Models, settings: Settings, extracted: Extracted, located: Located, plane: Midplane, support: Tensor
) -> Analysis:
    """All that follows from the plane."""
    bundle, method, to_face = models.bundle, settings.method, plane.face_frame()
    surface, landmarks, registration = located.surface, located.landmarks, located.registration
    in_face_frame = to_face.move(surface.meshes)
    if method.landmarks == "network":
        landmarks = at_apex(landmarks, in_face_frame, to_face)
    gaps, quality = lip_gap(in_face_frame, to_face(landmarks.points)), extracted.quality | {"plane_support": support}
    if extracted.sighted:
        landmarks, signs = checks.with_second_cleft(landmarks, gaps)
        quality |= checks.sighting_quality(extracted.sighted, registration, bundle.template) | signs
    else:
        landmarks = _cleft_by_nose_tip(landmarks, to_face)
    landmarks = with_whole_bows(landmarks)
    reported = for_site(landmarks, bundle.facts.definitions, registration.vertices, registration.on_surface, to_face)
    reported, names = snapped(reported, surface), bundle.landmark_names
    measured = measure_faces(bundle.ranker, surface, to_face, landmarks, reported, gaps)
    if method.landmarks == "geometric":
        reported, names = geometric_alone(located, reported), names + geometric.ON_EARS

    quality |= checks.face_quality(landmarks, registration, bundle.template)
    if located.initial:
        quality |= checks.marker_quality(*located.initial, registration)
    distances = asymmetry_map(surface, registration.scan_points, registration.on_surface, plane)
    pose, crop, beyond = extracted.unit_from_scan, extracted.crop, beyond_edge(landmarks, surface, to_face)
    return Analysis(pose, to_face, landmarks, reported, names, beyond, crop, registration, measured, distances, quality)


def analyze_batch(models: Models, settings: Settings, inputs: Inputs, clock: Clock) -> Analysis:
    extracted = extract_faces(models, settings, inputs, clock)
    with clock("registration"):
        located = locate(models, settings, extracted)
    with clock("plane"):
        plane, support = find_plane(models, settings, inputs, extracted.unit_from_scan, located)
    with clock("measures"):
        return conclude(models, settings, extracted, located, plane, support)
