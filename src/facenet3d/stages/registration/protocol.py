"""The registration stage."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from jaxtyping import Bool, Float
from torch import Tensor

from facenet3d.geometry.closest import Surface
from facenet3d.models.template import Template


@dataclass(frozen=True)
class Registration:
    """The template on each scan."""

    vertices: Float[Tensor, "B T 3"]
    normals: Float[Tensor, "B T 3"]
    #: Whether the vertex lies on the scan, and not over a hole or beyond its rim.
    on_surface: Bool[Tensor, "B T"]
    #: Each vertex's closest point of the scan.
    scan_points: Float[Tensor, "B T 3"]
    #: How far the middle of the face is from the nearest face that the modes can make, on average.
    model_residual: Float[Tensor, " B"]
    #: The template's landmarks, carried along.
    points: Float[Tensor, "B K 3"]


@runtime_checkable
class RegistrationMethod(Protocol):
    """`registration=`: fits the template to crops on the unit face, from landmarks and their expected errors."""

    def __call__(
        self, template: Template, surface: Surface, points: Float[Tensor, "B K 3"], spread: Float[Tensor, "B K"]
    ) -> Registration: ...
