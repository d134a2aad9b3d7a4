"""The structured config of `train.yaml`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from facenet3d.core.errors import UsageError
from facenet3d.core.ranges import NOT_EMPTY, Count, NotNegative, Range, Whole, one_of
from facenet3d.evaluation.settings import FeatureCount, WandbMode
from facenet3d.evaluation.tracking import Tracker
from facenet3d.settings.analysis import Settings
from facenet3d.settings.call import TRAINING_KEYS, Call
from facenet3d.settings.structured import structured
from facenet3d.simulation.subjects import Shares

#: In the order in which each needs the ones before it.
PARTS = (
    *("finder", "landmarker", "template", "regions", "screenshot", "radii", "ranker", "calibration", "thesis"),
    *("intervals", "finetune", "ranking"),
)
_PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")
_AT_LEAST_2 = Annotated[int, Range("a whole number from 2", lambda count: count >= 2)]


@dataclass(frozen=True)
class Schedule:
    epochs: Count
    steps_per_epoch: Count
    batch_size: _AT_LEAST_2
    learning_rate: NotNegative
    weight_decay: NotNegative
    precision: Annotated[str, one_of(_PRECISIONS)]


@dataclass(frozen=True)
class Cohort:
    scans: Count
    population: Shares


@dataclass(frozen=True)
class Examples(Cohort):
    validation_scans: Count


@dataclass(frozen=True)
class LandmarkExamples(Examples):
    unusual_scans: Whole
    unusual: Shares


@dataclass(frozen=True)
class CohortPart:
    data: Cohort


@dataclass(frozen=True)
class IntervalsPart(CohortPart):
    planes: Annotated[list[str], NOT_EMPTY]
    #: Each method of landmarks, with the extraction that it usually follows.
    landmarks: dict[str, str | None]


@dataclass(frozen=True)
class FittedPart:
    data: Examples


@dataclass(frozen=True)
class HeadPart(FittedPart):
    schedule: Schedule


@dataclass(frozen=True)
class NetworkPart(HeadPart):
    warm_start: bool


@dataclass(frozen=True)
class SizedPart(NetworkPart):
    #: The arguments of the network's constructor.
    network: dict[str, Any]


@dataclass(frozen=True)
class LandmarkerPart(NetworkPart):
    data: LandmarkExamples


@dataclass(frozen=True)
class FinetunePart(NetworkPart):
    held_out: Annotated[float, Range("a number between 0 and 1", lambda share: 0 < share < 1)]


@dataclass(frozen=True)
class TemplatePart:
    heads: _AT_LEAST_2
    modes: Count


@dataclass(frozen=True)
class ThesisPart:
    detectors: list[str]
    rankers: list[str]


@dataclass(frozen=True)
class TrainingSettings:
    parts: Annotated[list[Annotated[str, one_of(PARTS)]], NOT_EMPTY]
    out: Path
    cache: Path
    ict: Path | None
    devices: Count
    workers: Whole
    seed: Whole
    wandb: WandbMode
    baselines: list[str]
    selected_features: FeatureCount
    features_from_start: bool
    check_scans: Whole | None
    folder: Path | None
    results: Path | None
    manifest: Path | None
    rater: str | None

    optimizer: dict[str, Any]
    scheduler: dict[str, Any]
    trainer: dict[str, Any]
    logger: dict[str, Any]

    finder: SizedPart
    landmarker: LandmarkerPart
    template: TemplatePart
    ranker: NetworkPart
    calibration: CohortPart
    regions: HeadPart
    components: HeadPart
    screenshot: SizedPart
    radii: CohortPart
    intervals: IntervalsPart
    grid_ranker: FittedPart
    thesis: ThesisPart
    finetune: FinetunePart

    analysis: Settings
    #: Whether the user has left `model` to the results.
    model_is_auto: bool
    call: Call

    @classmethod
    def of(cls, call: Call) -> "TrainingSettings":
        values, analysis = Settings.split(call, cls)
        for group in ("ranker", "regions"):
            both = analysis.get(group) or {}
            values[group] = {key: value for key, value in both.items() if key in TRAINING_KEYS}
            analysis[group] = {key: value for key, value in both.items() if key not in TRAINING_KEYS}
        is_auto = analysis.get("model") == "auto"
        given = Settings.of(call, analysis | ({"model": None} if is_auto else {}))
        settings = structured(
            cls, {"scheduler": {}, "logger": {}} | values, analysis=given, model_is_auto=is_auto, call=call
        )
        if settings.template.modes > settings.template.heads:
            raise UsageError("template.modes cannot be more than template.heads")
        return settings

    @property
    def tracker(self) -> Tracker:
        """For the figures that no Trainer logs."""
        return Tracker(self.wandb, self.logger["project"]) if "project" in self.logger else Tracker("disabled")

    @property
    def calibrates_one_choice(self) -> bool:
        """Whether `intervals` is for a choice of the user's alone, as nothing else in the bundle changes."""
        return set(self.parts) <= {"ranker", "intervals"} and not self.analysis.has_default_method
