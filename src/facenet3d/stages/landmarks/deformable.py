"""The landmarks of thesis §4.2.2."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from facenet3d.core import anatomy
from facenet3d.core.ranges import Positive
from facenet3d.stages.faces import CroppedFaces
from facenet3d.stages.landmarks.geometric_rules import ON_FACE, geometric_landmarks
from facenet3d.stages.landmarks.protocol import Placement, markers_of, on_surface
from facenet3d.stages.needs import Models, Needs
from facenet3d.stages.registration.protocol import Registration

# In face widths: a geometric point that was not found, or is farther from the template's, counts as this far.
_LOST_MARKER = 0.2


class Radii(nn.Module):
    """For each method, each landmark's radius that holds the truth 9 times in 10, in face widths."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("geometric", torch.zeros(len(ON_FACE)))
        self.register_buffer("deformable", torch.zeros(len(anatomy.ON_SKIN)))


@dataclass(frozen=True)
class DeformableLandmarks:
    """`landmarks=deformable`: the geometric points start the registration, which carries the template's over."""

    sharp_edge_deg: Positive = 30.0

    needs = Needs(networks={"radii": Radii})

    def start(
        self, faces: CroppedFaces, models: Models
    ) -> tuple[Float[Tensor, "B 17 3"], Registration, dict[str, Tensor]]:
        """The geometric points, NaN where not found; the registration from them; and how far the two disagree."""
        initial, found = geometric_landmarks(faces.crop.meshes, self.sharp_edge_deg)
        initial, template = initial.where(found[..., None], torch.nan), models.bundle.template
        named = {anatomy.POINTS[k]: point for k, point in zip(ON_FACE, initial.unbind(1), strict=False)}
        markers = markers_of(template, named, models.networks["radii"].geometric)
        registration = models.registration(template, faces.surface, *markers)
        misses = (initial[:, : len(ON_FACE)] - registration.points[:, ON_FACE]).norm(dim=-1)
        return initial, registration, {"marker_miss": misses.nan_to_num(_LOST_MARKER).clamp_max(_LOST_MARKER).mean(1)}

    def __call__(self, faces: CroppedFaces, models: Models) -> Placement:
        _, registration, quality = self.start(faces, models)
        landmarks = on_surface(faces, registration.points, models.networks["radii"].deformable)
        return Placement(landmarks, registration, quality=quality)
