"""From raw scans to crops on the unit face."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from facenet3d import checks
from facenet3d.clock import Clock
from facenet3d.extraction import raw_scans
from facenet3d.extraction.clean_up import clean_up
from facenet3d.extraction.cropping import Crop, crop_face
from facenet3d.extraction.eye_nose import eye_nose_poses
from facenet3d.extraction.finding import find_face
from facenet3d.extraction.screenshots import detect_face
from facenet3d.geometry.closest import dot
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.transforms import Similarity
from facenet3d.inputs import Inputs
from facenet3d.landmarks.network import Sighted, locate_landmarks
from facenet3d.landmarks.pose import unit_face_from_three
from facenet3d.settings import Settings
from facenet3d.variants import Models

NO_FACE, NO_TRIANGLE = "no face was found in the scan", "no face was found in the scan: it shows no eye-nose triangle"
# On the unit face: no view reaches farther from the face than this.
_HEAD_RADIUS = 3.0


class UnfitError(Exception):
    """Some scans of a batch cannot go on. `fit` says which can."""

    def __init__(self, fit: list[bool], reason: str) -> None:
        self.fit, self.reason = fit, reason


def require(fit: Bool[Tensor, " B"], reason: str = NO_FACE) -> None:
    if not all(flags := fit.tolist()):
        raise UnfitError(flags, reason)


@dataclass(frozen=True)
class Extracted:
    unit_from_scan: Similarity
    crop: Crop
    sighted: Sighted | None  # the landmark network's answer, if it was asked
    quality: dict[str, Float[Tensor, " B"]]


def _sighted(models: Models, inputs: Inputs, pose: Similarity) -> tuple[MeshBatch, Sighted]:
    vertices = pose.move(inputs.meshes).vertices
    head = inputs.meshes.select(~inputs.meshes.all_corners(dot(vertices, vertices) > _HEAD_RADIUS**2))[0]
    sighted = locate_landmarks(models.bundle.landmarker, head, pose)
    if inputs.anchors is None:
        require(checks.landmark_spread(sighted) < checks.NO_FACE_SPREAD)
    return head, sighted


def _by_network(models: Models, inputs: Inputs, clock: Clock) -> Extracted:
    with clock("finding"):
        if inputs.anchors is None:
            found = find_face(models.bundle.finder, inputs.meshes)
            require(found.score > checks.NO_FACE_SCORE)
            pose, quality = found.unit_from_scan, {"face_score": found.score, "second_face_score": found.second_score}
        else:
            pose, quality = unit_face_from_three(inputs.anchors, "ex prn"), {}
    with clock("landmarks"):
        head, sighted = _sighted(models, inputs, pose)
    with clock("crop"):
        return Extracted(
            sighted.unit_from_scan, crop_face(sighted.unit_from_scan.move(head), sighted), sighted, quality
        )


def _triangles(models: Models, settings: Settings, inputs: Inputs, meshes: MeshBatch) -> tuple[Similarity, Tensor]:
    if inputs.anchors is not None:
        pose = unit_face_from_three(inputs.anchors[:, None], "ex prn")
        return pose, torch.ones_like(pose.scale, dtype=torch.bool)
    side = raw_scans.scan_side(meshes)
    mm = inputs.file_units * (settings.mm_per_unit or raw_scans.mm_per_file_unit(side * inputs.file_units))
    require(side * mm < raw_scans.LARGEST_SCAN_MM, "in the stated unit the scan is too large for extraction=thesis")
    to_mm = Similarity.identity(meshes.size, meshes.device).scaled(mm)
    poses, usable = eye_nose_poses(models.detectors[settings.method.regions], to_mm.move(meshes))
    require(usable.any(1), NO_TRIANGLE)
    return poses @ to_mm[:, None], usable


def _by_thesis(models: Models, settings: Settings, inputs: Inputs, clock: Clock) -> Extracted:
    """Chapter 9."""
    assert models.screenshot is not None
    with clock("finding"):
        outward = raw_scans.turned_outward(inputs.meshes)
        detected = detect_face(models.screenshot, inputs.meshes, *_triangles(models, settings, inputs, outward.meshes))
        if inputs.anchors is None:
            require(detected.score > checks.NO_FACE_SCORE)
    with clock("landmarks"):
        sighted = (
            _sighted(models, inputs, detected.unit_from_scan)[1] if settings.method.landmarks == "network" else None
        )
    with clock("crop"):
        pose = sighted.unit_from_scan if sighted else detected.unit_from_scan
        crop = Crop(clean_up(pose.move(outward.meshes), detected.chin_height, inputs.colours()), outward.turned_share)
    return Extracted(pose, crop, sighted, {"face_score": detected.score})


def extract_faces(models: Models, settings: Settings, inputs: Inputs, clock: Clock) -> Extracted:
    thesis = settings.method.extraction == "thesis"
    extracted = _by_thesis(models, settings, inputs, clock) if thesis else _by_network(models, inputs, clock)
    require(torch.bincount(extracted.crop.meshes.face_owner, minlength=inputs.meshes.size) > 0)
    return extracted
