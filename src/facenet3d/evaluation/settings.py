"""The structured config of `evaluate.yaml`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from facenet3d.core.ranges import NOT_EMPTY, Count, Positive, Range, Whole, one_of
from facenet3d.evaluation.tracking import Tracker
from facenet3d.settings.analysis import Settings
from facenet3d.settings.call import TRAINING_KEYS, Call
from facenet3d.settings.structured import structured
from facenet3d.simulation.subjects import SPLITS, Population, Shares
from facenet3d.stages.ranking.features import GRID_FEATURES

WandbMode = Annotated[str, one_of(("offline", "online", "disabled"))]
FeatureCount = Annotated[int, Range(f"a whole number from 1 to {GRID_FEATURES}", lambda n: 1 <= n <= GRID_FEATURES)]


@dataclass(frozen=True)
class EvaluationSettings:
    study: str
    out: Path
    seed: Whole
    wandb: WandbMode
    folder: Path | None
    split: Annotated[str, one_of(SPLITS)]
    scans: Count | None
    population: Shares
    ict: Path | None
    poses: Whole
    pushes_mm: Annotated[list[Positive], NOT_EMPTY]
    clefts_per_scan: Count
    baselines: list[str]
    landmark_methods: Annotated[list[str], NOT_EMPTY]
    planes: list[str]
    rankers: Annotated[list[str], NOT_EMPTY]
    detectors: Annotated[list[str], NOT_EMPTY]
    training_scans: Count
    cache: Path
    selected_features: FeatureCount
    analysis: Settings
    call: Call

    @classmethod
    def of(cls, call: Call) -> "EvaluationSettings":
        values, analysis = Settings.split(call, cls)
        # An experiment that serves both commands has training's settings beside the ranker's own.
        others = {key for key in TRAINING_KEYS if not call.has_changed(f"ranker.{key}")}
        analysis["ranker"] = {key: value for key, value in analysis.get("ranker", {}).items() if key not in others}
        return structured(cls, values, analysis=Settings.of(call, analysis), call=call)

    @property
    def simulated(self) -> Population:
        return Population.of(self.population, self.ict)

    @property
    def tracker(self) -> Tracker:
        return Tracker(self.wandb)
