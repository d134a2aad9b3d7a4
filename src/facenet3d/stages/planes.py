"""The mid-facial plane, by any of the methods."""

from jaxtyping import Float
from torch import Tensor

from facenet3d.geometry.transforms import Similarity
from facenet3d.inputs import Inputs
from facenet3d.midplane import learning, robust
from facenet3d.midplane.fitting import landmark_plane
from facenet3d.midplane.mirror import mirror_plane
from facenet3d.midplane.plane import Midplane
from facenet3d.settings import Settings
from facenet3d.stages.extract import require
from facenet3d.stages.locate import Located
from facenet3d.variants import Models


def _thesis_plane(models: Models, settings: Settings, inputs: Inputs, pose: Similarity, located: Located) -> Midplane:
    match settings.method.midplane:
        case "mirror":
            return mirror_plane(located.surface)
        case "alandmark":
            return landmark_plane(located.landmarks.points)
        case "mlandmark":
            return landmark_plane(pose(inputs.landmarks))
        case "direct":
            normal = (pose.rotation @ inputs.plane_normal[..., None])[..., 0]
            return Midplane.through(pose(inputs.plane_point[:, None])[:, 0], normal)
        case "learning2011":
            return learning.learned_plane(models.detectors["hamming"], located.surface.meshes, learning.MODELS_2011)
        case _:
            detector = models.detectors[settings.method.regions]
            return learning.learned_plane(detector, located.surface.meshes, learning.THESIS_MODELS)


def find_plane(
    models: Models,
    settings: Settings,
    inputs: Inputs,
    unit_from_scan: Similarity,
    located: Located,
    given: Midplane | None = None,
) -> tuple[Midplane, Float[Tensor, " B"]]:
    """The plane, unless a baseline has `given` it, and the share of the voting skin that it mirrors onto the scan."""
    skin = robust.skin_voters(models.bundle.template, located.registration)
    if settings.method.midplane == "robust":
        return robust.robust_plane(located.surface, skin, located.landmarks, settings.mirror_tolerances)
    plane = given or _thesis_plane(models, settings, inputs, unit_from_scan, located)
    require(plane.offset.isfinite(), f"midplane={settings.method.midplane} found no plane")
    return plane, robust.support_of(located.surface, skin, plane)
