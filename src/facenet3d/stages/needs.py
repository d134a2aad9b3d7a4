"""What a stage declares that it needs, the models that it is then given, and how it gives up on a scan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from jaxtyping import Bool
from torch import Tensor, nn

from facenet3d.models.bundle import Bundle

if TYPE_CHECKING:
    from facenet3d.stages.inputs import Known
    from facenet3d.stages.landmarks.prediction import Predictor
    from facenet3d.stages.regions.protocol import RegionDetector
    from facenet3d.stages.registration.protocol import RegistrationMethod


@dataclass(frozen=True)
class Needs:
    """A stage's `needs` attribute. A stage without one needs nothing but what it is called with."""

    #: Parts of the bundle, each with the class that holds its weights. They come as `models.networks[part]`.
    networks: Mapping[str, Callable[..., nn.Module]] = field(default_factory=dict)
    #: The landmark network's prediction, made in this way.
    prediction: "Predictor | None" = None
    #: The region detector that `regions=` chooses.
    regions: bool = False
    #: The scan's texture or vertex colours.
    colour: bool = False
    #: The scan's labels are read, and given to this. It says what they lack, and then the scan fails, or gives None.
    labels: "Callable[[Known], str | None] | None" = None


def needs_of(stage: object) -> Needs:
    return getattr(stage, "needs", Needs())


@dataclass(frozen=True)
class Models:
    """What every stage is given, on the device of the scans."""

    #: With the template.
    bundle: Bundle
    #: By the name of their part.
    networks: Mapping[str, Any]
    registration: "RegistrationMethod"
    #: If a stage has asked for it.
    regions: "RegionDetector | None" = None


class ScansRejected(Exception):  # noqa: N818
    """Some scans of a batch cannot go on. `keep` says which can."""

    def __init__(self, keep: list[bool], reason: str) -> None:
        self.keep, self.reason = keep, reason


def require(keep: Bool[Tensor, " B"], reason: str) -> None:
    """Fails the scans of a batch for which `keep` is false, with this reason. The others are run again."""
    if not all(flags := keep.tolist()):
        raise ScansRejected(flags, reason)
