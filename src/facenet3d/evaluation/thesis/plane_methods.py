"""One scan with each plane method in turn. The stages before the plane run once."""

import time

from facenet3d.baselines.registrars import trimesh_icp
from facenet3d.evaluation.cases import Case
from facenet3d.evaluation.thesis.study import Study
from facenet3d.findings import results_of
from facenet3d.inputs import Centred, Inputs
from facenet3d.midplane.mirror import mirror_plane
from facenet3d.pipeline import Pipeline
from facenet3d.result import Result
from facenet3d.stages.analysis import conclude
from facenet3d.stages.extract import UnfitError, extract_faces
from facenet3d.stages.locate import locate
from facenet3d.stages.planes import find_plane

#: The mirror method with trimesh's ICP.
ICP = "icp"


class PlaneMethods:
    def __init__(self, pipelines: dict[str, Pipeline]) -> None:
        """They differ only in their plane."""
        self.pipelines = pipelines
        #: For each method, what its plane alone took on each scan.
        self.seconds: dict[str, list[float]] = {name: [] for name in pipelines}

    @classmethod
    def of(cls, study: Study, methods: list[str]) -> "PlaneMethods":
        return cls({name: study.pipeline(midplane="mirror" if name == ICP else name) for name in methods})

    def __call__(self, case: Case) -> dict[str, Result]:
        """A method that fails, or lacks its labels, is left out."""
        first, results = next(iter(self.pipelines.values())), {}
        scans = [Centred.of(case.scan, case.annotated)]
        with first.computing():
            try:
                inputs = Inputs.of(scans, first.device)
                extracted = extract_faces(first.models, first.settings, inputs, first.clock)
            except UnfitError:
                return {}
            located = locate(first.models, first.settings, extracted)
            for name, pipeline in self.pipelines.items():
                models, settings, start = pipeline.models, pipeline.settings, time.perf_counter()
                try:
                    given = mirror_plane(located.surface, trimesh_icp) if name == ICP else None
                    found = find_plane(models, settings, inputs, extracted.unit_from_scan, located, given)
                except UnfitError:
                    continue
                self.seconds[name].append(time.perf_counter() - start)
                (results[name],) = results_of(
                    scans, conclude(models, settings, extracted, located, *found), models.bundle, settings.mm_per_unit
                )
        return results
