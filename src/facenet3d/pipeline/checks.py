"""The checks behind `status` that need only the scan. Lengths are in face widths."""

from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor

from facenet3d.core import anatomy, units
from facenet3d.geometry.rendering import look_up
from facenet3d.models.template import Template
from facenet3d.stages.landmarks.prediction import FusedPrediction
from facenet3d.stages.landmarks.records import CLEFT_PROBABILITY, Landmarks
from facenet3d.stages.landmarks.views import VIEWS, WIDE_VIEWS
from facenet3d.stages.registration.protocol import Registration

#: Above this landmark spread there is no face at all.
NO_FACE_SPREAD = 0.12
#: A landmark that is off the scan and this unsure is `absent` instead of `inferred`.
ABSENT_SPREAD = 0.06
#: Between this and `CLEFT_PROBABILITY` a cleft is neither named nor ruled out.
NO_CLEFT_PROBABILITY = 0.3

#: Without the landmark network, a nose tip this far from the plane is taken for a cleft on the other side.
CLEFT_TIP_DEVIATION = 0.04
#: A gap this wide on average in one side of the upper lip is a cleft or a hole.
LIP_GAP = 0.006
_CORE = anatomy.indices("n se prn sn ls sto li sl en ex al ac sbal cph ch")
_NOSE = anatomy.indices("prn al")
_CHIN_RADIUS, _PHILTRUM_RADIUS, _MOUTH_RADIUS = 0.16, 0.055, 0.25
# What shows through a gap is not lying on the face.
_BEHIND_SKIN = 0.05
# The share of nose and upper lip that the gap of one cleft may take without being a hole.
_OPEN_CLEFT = 0.12

#: Each quality figure's lowest and highest sound value, and what it means when it is outside.
_LIMITS: dict[str, tuple[float, float, str]] = {
    "face_score": (0.0, torch.inf, "the scan does not clearly show a whole face"),
    "second_face_score": (
        -torch.inf,
        6.0,
        "the scan seems to hold a second face; check that the right one was measured",
    ),
    "landmark_spread": (0, 0.032, "the landmarks are uncertain"),
    "marker_miss": (0, 0.11, "the geometric landmarks and the template disagree"),
    "nose_on_scan": (0.5, 1, "part of the nose is missing from the scan"),
    "chin_covered": (0.3, torch.inf, "the chin is missing from the scan or hidden"),
    "hole_in_nose_or_lip": (-torch.inf, 0.15, "the scan has a large hole over the nose or upper lip"),
    # No cleft takes the philtrum, so a gap there is a hole.
    "philtrum_covered": (0.4, torch.inf, "the scan has a hole in the middle of the upper lip"),
    "second_gap": (
        0,
        LIP_GAP,
        "a gap in the other side of the lip was taken for a second cleft; check that it is no hole",
    ),
    "unnamed_gap": (0, LIP_GAP, "a gap in the upper lip was taken for a hole in the scan; check that it is no cleft"),
    # A whole side gets far less than this, and a slit that the network takes for a hole often more.
    "unnamed_cleft": (0, 0.02, "a side of the lip may have a cleft that was not named; check the cleft type"),
    "object_on_face": (0, 0.004, "something lies over the nose or mouth"),
    "mouth_opening": (-torch.inf, 0.3, "the mouth is wide open, which changes the lip and nose"),
    "strangeness": (0, 0.018, "the template fits this face poorly"),
    "plane_support": (0.25, torch.inf, "too little of both sides of the face matches to fix the mid-facial plane"),
}
_SIGNS_OF_CLEFT = ("second_gap", "unnamed_gap", "unnamed_cleft")


def landmark_spread(landmarks: Landmarks) -> Float[Tensor, " B"]:
    return landmarks.spread[:, _CORE].mean(1)


def _around(template: Template, landmarks: str, radius: float) -> Float[Tensor, " T"]:
    """1 within `radius` of the middle of the landmarks."""
    return ((template.vertices - template.points[anatomy.indices(landmarks)].mean(0)).norm(dim=1) < radius).float()


def _object_on_face(landmarks: FusedPrediction, vertices: Tensor, template: Template) -> Float[Tensor, " B"]:
    """The share of nose and mouth where a close view shows something that is not head."""
    owner = torch.arange(len(vertices), device=vertices.device).repeat_interleave(vertices.shape[1])
    foreign = torch.zeros_like(owner, dtype=torch.bool)
    for number in range(len(WIDE_VIEWS), len(VIEWS)):
        points = VIEWS[number].from_unit_face(vertices.device)(vertices).flatten(0, 1)
        depth, head = (look_up(image[:, number], points, owner) for image in (landmarks.depth, landmarks.head))
        foreign |= (head < 0) & (depth > points[:, 2] - _BEHIND_SKIN) & (points[:, :2].abs().amax(1) < 1)
    area = template.vertex_area * torch.maximum(template.nose_and_lip, _around(template, "ls", _MOUTH_RADIUS))
    return foreign.view(len(vertices), -1).float() @ area / area.sum()


def with_second_cleft(landmarks: Landmarks, gaps: Float[Tensor, "B 2"]) -> tuple[Landmarks, dict[str, Tensor]]:
    """The network takes a narrow slit for a hole in the scan. Beside a cleft it is more likely a second one.

    Also gives the figures of every sign of a cleft that the network did not name.
    """
    second = gaps * (landmarks.has_cleft.flip(1) & ~landmarks.has_cleft)
    landmarks = replace(landmarks, cleft=landmarks.cleft.maximum((second > LIP_GAP).float()))
    whole = ~landmarks.has_cleft
    signs = {"second_gap": second, "unnamed_gap": gaps * whole, "unnamed_cleft": landmarks.cleft * whole}
    return landmarks, {name: sides.amax(1) for name, sides in signs.items()}


def prediction_quality(
    prediction: FusedPrediction, registration: Registration, template: Template
) -> dict[str, Tensor]:
    """The figures that need the landmark network."""
    return {
        "landmark_spread": landmark_spread(prediction),
        "object_on_face": _object_on_face(prediction, registration.vertices, template),
    }


def face_quality(landmarks: Landmarks, registration: Registration, template: Template) -> dict[str, Tensor]:
    upper, lower = landmarks.points[:, anatomy.indices("sto sti"), 1].unbind(1)
    covered = registration.on_surface.float() * template.vertex_area
    parts = template.nose_and_lip, _around(template, "pg", _CHIN_RADIUS), _around(template, "sn ls", _PHILTRUM_RADIUS)
    nose_and_lip, chin, philtrum = (covered @ part / (template.vertex_area @ part) for part in parts)
    return {
        "nose_on_scan": landmarks.on_scan[:, _NOSE[0]].minimum(landmarks.on_scan[:, _NOSE[1:]].amax(1)),
        "chin_covered": chin,
        "philtrum_covered": philtrum,
        "hole_in_nose_or_lip": 1 - nose_and_lip - _OPEN_CLEFT * landmarks.has_cleft.sum(1),
        "mouth_opening": upper - lower,
        "strangeness": registration.model_residual,
        "cleft_right": landmarks.cleft[:, 0],
        "cleft_left": landmarks.cleft[:, 1],
        "cleft_extent_right": landmarks.cleft_extent[:, 0],
        "cleft_extent_left": landmarks.cleft_extent[:, 1],
    }


def concerns(figures: dict[str, float], has_lip: bool) -> list[str]:
    """In a clinician's words. A figure that is NaN fails its check; one that the method lacks passes."""
    failed = [name for name, (low, high, _) in _LIMITS.items() if not low <= figures.get(name, low) <= high]
    words = [_LIMITS[name][2] for name in failed if has_lip or name not in _SIGNS_OF_CLEFT]
    return words + ["the scan does not hold the whole upper lip, so the cleft's type is not known"] * (not has_lip)


def size_concerns(face_width: float, mm_per_unit: float | None, guessed: bool) -> list[str]:
    if mm_per_unit is None:
        return [
            f"the face is {face_width:.3g} units wide, which fits neither mm, cm, m nor inches: state it with units="
        ]
    if not units.is_plausible(face_width * mm_per_unit):
        return [f"in the stated unit the eyes span about {face_width * mm_per_unit:.3g} mm, which is not a human size"]
    if guessed and mm_per_unit == units.MM_PER_UNIT["in"]:
        return ["the scan seems to be in inches: confirm it with units=in"]
    return []


def cleft_finding(figures: dict[str, float]) -> tuple[str, str | None]:
    """Type and side, from the probability of a cleft on each side. That is NaN where nothing is known of the side."""
    right, left = figures.get("cleft_right", torch.nan), figures.get("cleft_left", torch.nan)
    sides = [side for side, probability in (("right", right), ("left", left)) if probability > CLEFT_PROBABILITY]
    if sides:
        return ("bilateral", None) if len(sides) == 2 else ("unilateral", sides[0])
    return "none" if right <= NO_CLEFT_PROBABILITY and left <= NO_CLEFT_PROBABILITY else "undetermined", None
