"""The m-lmk method of thesis §6.1."""

from dataclasses import dataclass

from facenet3d.core import anatomy
from facenet3d.stages.faces import LocatedFaces
from facenet3d.stages.inputs import Known
from facenet3d.stages.midplane.alandmark import LandmarkPlane
from facenet3d.stages.midplane.plane import Midplane
from facenet3d.stages.needs import Models, Needs


@dataclass(frozen=True)
class ManualLandmarkPlane(LandmarkPlane):
    """`midplane=mlandmark`: eq. 5.3 on the user's landmarks."""

    @property
    def needs(self) -> Needs:
        return Needs(labels=self._missing)

    def _missing(self, known: Known) -> str | None:
        if any(known.landmarks[:, anatomy.indices(name)].isfinite().all() for name in self.pairs):
            return None
        wanted = " or ".join(f"both {name}" for name in self.pairs)
        return f"midplane=mlandmark needs {wanted} of this scan, in a landmark file beside it"

    def __call__(self, faces: LocatedFaces, models: Models) -> Midplane:
        return self.of_points(faces.known.landmarks)
