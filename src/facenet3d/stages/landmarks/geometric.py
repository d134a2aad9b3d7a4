"""The landmarks of thesis §4.2.1."""

from dataclasses import dataclass

import torch

from facenet3d.stages.faces import CroppedFaces
from facenet3d.stages.landmarks.deformable import DeformableLandmarks
from facenet3d.stages.landmarks.geometric_rules import ON_EARS, ON_FACE
from facenet3d.stages.landmarks.protocol import Placement, on_surface
from facenet3d.stages.needs import Models


@dataclass(frozen=True)
class GeometricLandmarks(DeformableLandmarks):
    """`landmarks=geometric`: 17 points by rules of geometry. The template's others only bound the areas."""

    def __call__(self, faces: CroppedFaces, models: Models) -> Placement:
        initial, registration, quality = self.start(faces, models)
        on_face, on_ears = initial.split([len(ON_FACE), len(ON_EARS)], 1)
        radii, found = models.networks["radii"], on_face.isfinite().all(-1)
        points, spread = registration.points.clone(), radii.deformable.clone()
        points[:, ON_FACE], spread[ON_FACE] = on_face.where(found[..., None], points[:, ON_FACE]), radii.geometric
        reported = torch.zeros_like(points[..., 0], dtype=torch.bool)
        reported[:, ON_FACE] = found
        ears = dict(zip(ON_EARS, on_ears.unbind(1), strict=True))
        return Placement(
            on_surface(faces, points, spread), registration, reported=reported, extra=ears, quality=quality
        )
