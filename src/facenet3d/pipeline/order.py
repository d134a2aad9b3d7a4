"""The stages in their order, on a batch of scans. Nothing here knows which variants they are."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import pad

from facenet3d.core import anatomy
from facenet3d.core.clock import Clock
from facenet3d.core.errors import UsageError
from facenet3d.geometry.transforms import Similarity
from facenet3d.pipeline import checks
from facenet3d.stages.extraction.cropping import Crop
from facenet3d.stages.extraction.protocol import NO_FACE, ExtractionMethod, FoundFaces
from facenet3d.stages.faces import CroppedFaces, LocatedFaces
from facenet3d.stages.inputs import Known, ScanBatch
from facenet3d.stages.landmarks.placing import at_apex, beyond_edge, for_site, snapped, with_whole_bows
from facenet3d.stages.landmarks.prediction import Predictor
from facenet3d.stages.landmarks.protocol import LandmarkMethod, Placement
from facenet3d.stages.landmarks.records import UNKNOWN, Landmarks
from facenet3d.stages.measures.lip_gap import lip_gap
from facenet3d.stages.measures.measuring import Measured, asymmetry_map, measure_faces
from facenet3d.stages.measures.protocol import AsymmetryMethod
from facenet3d.stages.midplane.plane import Midplane
from facenet3d.stages.midplane.protocol import PlaneMethod
from facenet3d.stages.midplane.robust import skin_points, support_of
from facenet3d.stages.needs import Models, require
from facenet3d.stages.ranking.protocol import SeverityRanker
from facenet3d.stages.registration.protocol import Registration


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


@dataclass(frozen=True)
class BeforePlane:
    """What the stages before the plane have made. Several plane methods can go on from one."""

    found: FoundFaces
    cropped: CroppedFaces
    placement: Placement
    located: LocatedFaces


@dataclass(frozen=True)
class Reading:
    """What the stages need of a scan's files beside its mesh."""

    colour: bool = False
    label_checks: tuple[Callable[[Known], str | None], ...] = ()

    def missing_labels(self, known: Known) -> str | None:
        return next(filter(None, (check(known) for check in self.label_checks)), None)


def _cleft_by_nose_tip(landmarks: Landmarks, face_from_unit: Similarity) -> Landmarks:
    """§8.2.4: a cleft pushes the tip to the other side. A straight nose rules out neither none nor two."""
    aside = face_from_unit(landmarks.points)[:, anatomy.index("prn"), :1] * landmarks.points.new_tensor([1, -1])
    return replace(landmarks, cleft=torch.where(aside > checks.CLEFT_TIP_DEVIATION, 1.0, torch.nan))


def _as_reported(landmarks: Landmarks, placement: Placement) -> Landmarks:
    """Without those that the method does not report, and with its extra ones."""
    points, spread, on_scan = landmarks.points, landmarks.spread, landmarks.on_scan
    if placement.reported is not None:
        own = pad(placement.reported[:, : len(anatomy.LANDMARKS)], (0, points.shape[1] - len(anatomy.LANDMARKS)))
        spread, on_scan = spread.where(own, UNKNOWN), own.float()
    if placement.extra:
        extra = torch.stack(list(placement.extra.values()), 1)
        found = extra.isfinite().all(-1)
        points, on_scan = torch.cat([points, extra.nan_to_num()], 1), torch.cat([on_scan, found.float()], 1)
        spread = torch.cat([spread, torch.where(found, torch.nan, UNKNOWN)], 1)
    return replace(landmarks, points=points, spread=spread, on_scan=on_scan)


@dataclass(frozen=True)
class Stages:
    extraction: ExtractionMethod
    landmarks: LandmarkMethod
    midplane: PlaneMethod
    measures: AsymmetryMethod
    ranker: SeverityRanker
    #: With the registration and the region detector, which other stages use too.
    models: Models
    predictor: Predictor | None
    reading: Reading
    #: The bundle's parts that it has loaded.
    parts: tuple[str, ...]
    #: For messages.
    plane_name: str

    def __call__(self, scans: ScanBatch, clock: Clock) -> Analysis:
        return self.from_plane(self.before_plane(scans, clock), clock)

    def before_plane(self, scans: ScanBatch, clock: Clock) -> BeforePlane:
        with clock("finding"):
            found, prediction = self.extraction.find(scans, self.models), None
        with clock("landmarks"):
            if self.predictor:
                network = self.models.networks["landmarker"]
                prediction = self.predictor.predict(network, scans.meshes, found.unit_from_scan)
                found = replace(found, unit_from_scan=prediction.unit_from_scan)
                if not scans.is_anchored:
                    require(checks.landmark_spread(prediction) < checks.NO_FACE_SPREAD, NO_FACE)
        with clock("crop"):
            crop = self.extraction.crop(scans, found, prediction)
            require(torch.bincount(crop.meshes.face_owner, minlength=scans.meshes.size) > 0, NO_FACE)
        with clock("registration"):
            cropped = CroppedFaces(crop, scans.known.moved(found.unit_from_scan), prediction)
            return BeforePlane(found, cropped, *self.locate(cropped))

    def locate(self, faces: CroppedFaces) -> tuple[Placement, LocatedFaces]:
        """The landmarks, and the template's registration."""
        placement, skin = self.landmarks(faces, self.models), slice(len(anatomy.ON_SKIN))
        if not isinstance(placement, Placement):
            raise UsageError(f"a landmark method must give a facenet3d.stages.Placement, not {type(placement)}")
        landmarks, template = placement.landmarks, self.models.bundle.template
        registration = placement.registration or self.models.registration(
            template, faces.surface, landmarks.points[:, skin], landmarks.spread[:, skin]
        )
        return placement, LocatedFaces(faces.surface, landmarks, registration, faces.known)

    def plane(self, faces: LocatedFaces) -> Midplane:
        """With a unit normal toward the left, and with its support."""
        plane, count = self.midplane(faces, self.models), faces.surface.meshes.size
        if not isinstance(plane, Midplane) or (plane.normal.shape, plane.offset.shape) != ((count, 3), (count,)):
            raise UsageError(
                f"midplane={self.plane_name} must give a facenet3d.stages.Midplane, "
                "whose normal has the shape (B, 3) and its offset (B,)"
            )
        length = plane.normal.norm(dim=1).copysign(plane.normal[:, 0])
        plane = replace(plane, normal=(plane.normal / length[:, None]).float(), offset=(plane.offset / length).float())
        require(plane.offset.isfinite(), f"midplane={self.plane_name} found no plane")
        if plane.support is not None:
            return plane
        skin = skin_points(self.models.bundle.template, faces.registration)
        return replace(plane, support=support_of(faces.surface, skin, plane))

    def from_plane(self, before: BeforePlane, clock: Clock) -> Analysis:
        with clock("plane"):
            plane = self.plane(before.located)
        with clock("measures"):
            return self._measure(before, plane)

    def _measure(self, before: BeforePlane, plane: Midplane) -> Analysis:
        assert plane.support is not None
        bundle, placement, prediction = self.models.bundle, before.placement, before.cropped.prediction
        surface, landmarks, registration = before.located.surface, placement.landmarks, before.located.registration
        to_face, quality = plane.face_frame(), before.found.quality | {"plane_support": plane.support}
        in_face_frame = to_face.move(surface.meshes)
        if placement.tip_at_apex:
            landmarks = at_apex(landmarks, in_face_frame, to_face)
        gaps = lip_gap(in_face_frame, to_face(landmarks.points))
        if prediction:
            quality |= checks.prediction_quality(prediction, registration, bundle.template)
        if told := landmarks if placement.tells_cleft else prediction:
            landmarks = replace(landmarks, cleft=told.cleft, cleft_extent=told.cleft_extent)
            landmarks, signs = checks.with_second_cleft(landmarks, gaps)
            quality |= signs
        else:
            landmarks = _cleft_by_nose_tip(landmarks, to_face)
        landmarks, definitions = with_whole_bows(landmarks), bundle.metadata.definitions
        reported = snapped(
            for_site(landmarks, definitions, registration.vertices, registration.on_surface, to_face), surface
        )
        return Analysis(
            before.found.unit_from_scan,
            to_face,
            landmarks,
            _as_reported(reported, placement),
            (*bundle.landmark_names, *placement.extra),
            beyond_edge(landmarks, surface, to_face),
            before.cropped.crop,
            registration,
            measure_faces(self.measures, self.ranker, surface, to_face, landmarks, reported, gaps),
            asymmetry_map(surface, registration.scan_points, registration.on_surface, plane),
            quality | checks.face_quality(landmarks, registration, bundle.template) | placement.quality,
        )
