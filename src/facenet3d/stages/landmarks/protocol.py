"""The landmark stage."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from facenet3d.core import anatomy
from facenet3d.models.template import Template
from facenet3d.stages.faces import CroppedFaces
from facenet3d.stages.landmarks.placing import snapped
from facenet3d.stages.landmarks.records import UNKNOWN, Landmarks
from facenet3d.stages.needs import Models
from facenet3d.stages.registration.protocol import Registration


@dataclass(frozen=True)
class Placement:
    """What a landmark method gives."""

    landmarks: Landmarks
    #: If the method has registered the template. Otherwise that follows, from its landmarks.
    registration: Registration | None = None
    #: Whether `landmarks.cleft` is the method's finding. Otherwise the landmark network or the nose tip tells.
    tells_cleft: bool = False
    #: Whether the nose tip is to move sideways to the nose's apex, once the plane is known.
    tip_at_apex: bool = False
    #: Which of the landmarks users get, if not all. The others still bound the areas that are measured.
    reported: Bool[Tensor, "B K"] | None = None
    #: Further points that users get, by name; NaN where one was not found. Their error is not known.
    extra: Mapping[str, Float[Tensor, "B 3"]] = field(default_factory=dict)
    #: Figures for `result.json`, and for the checks behind `status`.
    quality: dict[str, Float[Tensor, " B"]] = field(default_factory=dict)


@runtime_checkable
class LandmarkMethod(Protocol):
    """`landmarks=`: from crops to landmarks."""

    def __call__(self, faces: CroppedFaces, models: Models) -> Placement: ...


def markers_of(
    template: Template, points: Mapping[str, Float[Tensor, "B 3"]], spread: Tensor | float
) -> tuple[Float[Tensor, "B K 3"], Float[Tensor, "B K"]]:
    """Every landmark and its spread, from some. One that is not given, or is NaN, is the template's and has no say."""
    given = torch.stack(list(points.values()), 1)
    found, places = given.isfinite().all(-1), [anatomy.index(name) for name in points]
    markers = template.points.repeat(len(given), 1, 1)
    markers[:, places] = given.where(found[..., None], markers[:, places])
    spreads = torch.full_like(markers[..., 0], UNKNOWN)
    spreads[:, places] = (torch.zeros_like(given[..., 0]) + spread).where(found, UNKNOWN)
    return markers, spreads


def on_surface(faces: CroppedFaces, points: Float[Tensor, "B K 3"], spread: Tensor | float) -> Landmarks:
    """Each point at the closest place of the scan, with nothing known of a cleft."""
    spread, unknown = torch.zeros_like(points[..., 0]) + spread, points.new_full((len(points), 2), torch.nan)
    return snapped(Landmarks(points, spread, torch.ones_like(spread), unknown, unknown), faces.surface)


def carried_over(
    faces: CroppedFaces, models: Models, points: Mapping[str, Float[Tensor, "B 3"]], spread: float
) -> Placement:
    """Every landmark from a few: they start the registration, which carries the template's own over (§4.2.2).

    `spread` is the radius in face widths that holds the truth 9 times in 10.
    """
    template = models.bundle.template
    registration = models.registration(template, faces.surface, *markers_of(template, points, spread))
    return Placement(on_surface(faces, registration.points, spread), registration)
