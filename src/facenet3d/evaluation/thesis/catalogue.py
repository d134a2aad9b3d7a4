"""The thesis's studies by name, with the settings that each goes by."""

from collections.abc import Callable
from dataclasses import dataclass

from facenet3d.evaluation.baselines.classifiers import CLASSIFIERS
from facenet3d.evaluation.baselines.registrars import REGISTRARS
from facenet3d.evaluation.baselines.regressors import REGRESSORS
from facenet3d.evaluation.thesis import descriptors, extraction, heads, landmarks, planes, ranking
from facenet3d.evaluation.thesis.study import Made, Study
from facenet3d.settings.call import STAGES


@dataclass(frozen=True)
class ThesisStudy:
    make: Callable[[Study], Made]
    #: Beside those of the pipeline and of simulated scans.
    keys: tuple[str, ...] = ("folder",)
    baselines: tuple[str, ...] = ()
    #: The pipeline's settings that cannot change its tables.
    fixed: tuple[str, ...] = ("ranker",)


_RANKING = ("folder", "planes", "rankers")
THESIS_STUDIES = {
    "table_4_1": ThesisStudy(
        landmarks.landmark_errors, ("folder", "landmark_methods"), tuple(REGISTRARS), ("ranker", "measures")
    ),
    "table_6_2": ThesisStudy(planes.plane_errors, ("folder", "planes"), ("icp",), ("ranker", "measures")),
    "table_7_1": ThesisStudy(ranking.all_features, _RANKING, tuple(REGRESSORS), ()),
    "table_7_2": ThesisStudy(ranking.selected_features, (*_RANKING, "selected_features"), tuple(REGRESSORS), ()),
    "figure_7_3": ThesisStudy(ranking.top_patches),
    "tables_8": ThesisStudy(descriptors.before_and_after),
    "figure_8_8": ThesisStudy(descriptors.signs),
    "table_9_1": ThesisStudy(extraction.extraction_steps, fixed=("ranker", "measures")),
    "rotation": ThesisStudy(planes.turned_heads, ("folder", "seed"), ("icp",), ("ranker", "measures")),
    "heads": ThesisStudy(
        heads.heads,
        ("population", "detectors", "training_scans", "cache", "regions"),
        tuple(CLASSIFIERS),
        (*STAGES, "preset", "units", "template_mesh", "batch_size"),
    ),
}
