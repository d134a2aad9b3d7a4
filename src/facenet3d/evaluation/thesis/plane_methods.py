"""One scan with each plane method in turn. The stages before the plane run once."""

from contextlib import suppress

from facenet3d.core.clock import Clock
from facenet3d.core.result import Result
from facenet3d.data.cases import Case
from facenet3d.evaluation.thesis.study import Study
from facenet3d.pipeline.order import BeforePlane
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.stages.inputs import CentredScan
from facenet3d.stages.needs import ScansRejected


class PlaneMethods:
    def __init__(self, pipelines: dict[str, Pipeline]) -> None:
        """They differ only in their plane."""
        self.pipelines = pipelines
        #: For each method, what its plane alone took on each scan.
        self.seconds: dict[str, list[float]] = {name: [] for name in pipelines}

    @classmethod
    def of(cls, study: Study, methods: list[str]) -> "PlaneMethods":
        return cls({name: study.pipeline(midplane=name) for name in methods})

    def __call__(self, case: Case) -> dict[str, Result]:
        """A method that fails, or lacks its labels, is left out."""
        scans, results, shared = [CentredScan.of(case.scan, case.annotated)], {}, dict[object, BeforePlane]()
        for name, pipeline in self.pipelines.items():
            stages, clock = pipeline.stages, Clock()
            with pipeline.computing(), suppress(ScansRejected):
                if stages.predictor not in shared:  # A plane method may ask for the landmark network.
                    shared[stages.predictor] = stages.before_plane(pipeline.batch_of(scans), pipeline.clock)
                    pipeline.clock.scans += 1
                (results[name],) = pipeline.results_of(scans, stages.from_plane(shared[stages.predictor], clock))
                self.seconds[name].append(clock.seconds["plane"])
        return results
