"""The plane stage."""

from typing import Protocol, runtime_checkable

from facenet3d.stages.faces import LocatedFaces
from facenet3d.stages.midplane.plane import Midplane
from facenet3d.stages.needs import Models


@runtime_checkable
class PlaneMethod(Protocol):
    """`midplane=`: the mid-facial plane of each face, on the unit face. A scan whose plane is NaN fails."""

    def __call__(self, faces: LocatedFaces, models: Models) -> Midplane: ...
