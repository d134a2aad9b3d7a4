"""The direct method of thesis §6.1."""

from facenet3d.stages.faces import LocatedFaces
from facenet3d.stages.inputs import Known
from facenet3d.stages.midplane.plane import Midplane
from facenet3d.stages.needs import Models, Needs


def _missing(known: Known) -> str | None:
    return None if known.plane.isfinite().all() else "midplane=direct needs this scan's plane, in a truth.csv beside it"


class DirectPlane:
    """`midplane=direct`: the user's plane."""

    needs = Needs(labels=_missing)
    #: Nothing is known of its error, so that is taken to be the default plane's.
    calibrated_as = "robust"

    def __call__(self, faces: LocatedFaces, models: Models) -> Midplane:
        foot, beside = faces.known.plane.unbind(1)
        return Midplane.through(foot, beside - foot)
