"""The factors that make the chosen stages' uncertainties hold 9 times in 10."""

import math

from facenet3d.models.bundle import load_metadata
from facenet3d.models.variant_calibration import load_factors, variant_key
from facenet3d.pipeline.order import Stages
from facenet3d.settings.analysis import Settings
from facenet3d.settings.call import default_choice
from facenet3d.stages.measures.catalogue import MEASURES
from facenet3d.stages.needs import needs_of

#: The choice that the factors in `bundle.json` are of.
DEFAULT_KEY = variant_key(str(default_choice("landmarks")), str(default_choice("midplane")))


def calibration_key(stages: Stages, settings: Settings) -> str:
    """A stage may borrow another's factors, by that one's name in its `calibrated_as`."""
    landmarks = getattr(stages.landmarks, "calibrated_as", settings.method.landmarks)
    return variant_key(landmarks, getattr(stages.midplane, "calibrated_as", settings.method.midplane))


def base_factors(stages: Stages) -> dict[str, float]:
    """Those that a variant's own multiply: the bundle's if the landmarks are its network's, and otherwise none."""
    return load_metadata(stages.models.bundle.folder).calibration if needs_of(stages.landmarks).prediction else {}


def depends_on_choice(name: str, key: str) -> bool:
    """Whether the error of this measure, or of severity, can be other than the default method's."""
    if key.partition("/")[0] != DEFAULT_KEY.partition("/")[0]:
        return True
    return key != DEFAULT_KEY and (name not in MEASURES or MEASURES[name].uses_plane)


def calibration_of(stages: Stages, settings: Settings) -> dict[str, float]:
    """NaN, which leaves the interval empty, where nobody has measured the error: of a new stage, or a new measure."""
    bundle, base, key = stages.models.bundle, base_factors(stages), calibration_key(stages, settings)
    own = load_factors(bundle.folder).get(key)
    names = [*MEASURES, "severity"]
    unknown = [
        name
        for name in names
        if name not in bundle.metadata.calibration or (own is None and depends_on_choice(name, key))
    ]
    scaled = {name: base.get(name, 1) * factor for name, factor in (own or {}).items() if name in names}
    factors = base | dict.fromkeys(unknown, math.nan) | scaled
    if not (ranker := settings.variants["ranker"]).is_default:
        factors["severity"] = (own or {}).get(getattr(stages.ranker, "calibrated_as", ranker.name), math.nan)
    return factors
