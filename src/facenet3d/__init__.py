"""Landmarks, mid-facial plane, asymmetry and cleft severity from raw 3D face scans."""

from typing import TYPE_CHECKING

from facenet3d.core.exports import lazy_exports

if TYPE_CHECKING:
    from facenet3d.core.errors import UsageError
    from facenet3d.core.result import Result
    from facenet3d.experiments.runs import evaluate, train
    from facenet3d.experiments.sweeps import sweep
    from facenet3d.pipeline.pipeline import Pipeline, analyze
    from facenet3d.stages.inputs import Annotated

__all__ = ["analyze", "Pipeline", "Result", "Annotated", "UsageError", "evaluate", "train", "sweep"]  # noqa: RUF022
# torch is loaded at first use, so that `facenet3d --help` answers at once.
__getattr__ = lazy_exports(
    __name__,
    {
        "analyze": "pipeline.pipeline",
        "Pipeline": "pipeline.pipeline",
        "Result": "core.result",
        "Annotated": "stages.inputs",
        "UsageError": "core.errors",
        "evaluate": "experiments.runs",
        "train": "experiments.runs",
        "sweep": "experiments.sweeps",
        **{name: name for name in ("ops", "stages", "models", "data", "training")},
    },
)
