"""The extraction of thesis chapter 9."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from facenet3d.core.ranges import Count, Positive, Share
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.transforms import Similarity
from facenet3d.models.screenshot import ScreenshotNet
from facenet3d.stages.extraction import raw_scans
from facenet3d.stages.extraction.clean_up import clean_up
from facenet3d.stages.extraction.cropping import Crop
from facenet3d.stages.extraction.eye_nose import eye_nose_poses
from facenet3d.stages.extraction.protocol import NO_FACE, NO_FACE_SCORE, FoundFaces
from facenet3d.stages.extraction.screenshots import detect_face
from facenet3d.stages.inputs import ScanBatch
from facenet3d.stages.landmarks.pose import unit_face_from_three
from facenet3d.stages.landmarks.prediction import FusedPrediction
from facenet3d.stages.needs import Models, Needs, require

NO_TRIANGLE = f"{NO_FACE}: it shows no eye-nose triangle"


@dataclass(frozen=True, kw_only=True)
class _DetectedFaces(FoundFaces):
    outward: Crop  # the whole scans
    chin_height: Float[Tensor, " B"]


def _triangles(scans: ScanBatch, outward: MeshBatch, models: Models) -> tuple[Similarity, Bool[Tensor, "B C"]]:
    if scans.is_anchored:
        pose = unit_face_from_three(scans.known.anchors[:, None], "ex prn")
        return pose, torch.ones_like(pose.scale, dtype=torch.bool)
    assert models.regions is not None
    side = raw_scans.scan_side(outward)
    mm = scans.file_units * (scans.mm_per_unit or raw_scans.mm_per_file_unit(side * scans.file_units))
    require(side * mm < raw_scans.LARGEST_SCAN_MM, "in the stated unit the scan is too large for extraction=thesis")
    to_mm = Similarity.identity(outward.size, outward.device).scaled(mm)
    poses, usable = eye_nose_poses(models.regions, to_mm.move(outward))
    require(usable.any(1), NO_TRIANGLE)
    return poses @ to_mm[:, None], usable


@dataclass(frozen=True)
class ThesisExtraction:
    """`extraction=thesis`: eye-nose triangle, screenshots, Procrustes, standard box, normal and hue."""

    #: After the best pose is chosen. Each is taken in the pose that the last one gave.
    screenshots: Count = 3
    #: T_Ny: below the mouth, a surface that faces up more than this is shoulder or chest.
    upward: Share = 0.35
    #: A hue this far from the cheeks' is not skin.
    hue_deg: Positive = 40.0

    needs = Needs(networks={"screenshot": ScreenshotNet}, regions=True, colour=True)

    def find(self, scans: ScanBatch, models: Models) -> FoundFaces:
        outward = raw_scans.turned_outward(scans.meshes)
        poses, usable = _triangles(scans, outward.meshes, models)
        detected = detect_face(models.networks["screenshot"], scans.meshes, poses, usable, self.screenshots)
        if not scans.is_anchored:
            require(detected.score > NO_FACE_SCORE, NO_FACE)
        quality = {"face_score": detected.score}
        return _DetectedFaces(detected.unit_from_scan, quality, outward=outward, chin_height=detected.chin_height)

    def crop(self, scans: ScanBatch, found: FoundFaces, prediction: FusedPrediction | None) -> Crop:
        assert isinstance(found, _DetectedFaces)
        upright = found.unit_from_scan.move(found.outward.meshes)
        cleaned = clean_up(upright, found.chin_height, scans.colours(), self.upward, self.hue_deg)
        return Crop(cleaned, found.outward.turned_share)
