"""Table 4.1: the distance of each method's landmarks from the true ones."""

import time
from collections import defaultdict

import numpy as np
import torch

from facenet3d import anatomy
from facenet3d.baselines.registrars import REGISTRARS
from facenet3d.evaluation.thesis.study import SECONDS, Made, Study
from facenet3d.geometry.transforms import procrustes
from facenet3d.landmarks.geometric import ON_FACE
from facenet3d.models.template import Template
from facenet3d.result import Mesh, Result
from facenet3d.studies.estimates import Table, estimate

_ROWS = [anatomy.POINTS[k] for k in anatomy.indices("n prn sn al ls sto li sl sbal cph ch gn en ex")]
_GEOMETRIC = [name for name in _ROWS if anatomy.index(name) in ON_FACE]


def _by_baseline(name: str, template: Template, geometric: Result) -> dict[str, np.ndarray | None]:
    """The same template, placed by the same geometric landmarks on the same crop."""
    if not geometric.surfaces:
        return {}
    found = {anatomy.index(n): point for n, point in geometric.face_landmarks.items() if n in anatomy.POINTS}
    markers, nearest = np.array(list(found.values())), template.point_vertices.cpu().numpy()
    placed = procrustes(template.points[list(found)].cpu().double(), torch.from_numpy(markers))
    vertices, points = (placed(each.cpu().double()).numpy() for each in (template.vertices, template.points))
    moved = REGISTRARS[name](
        Mesh(vertices, template.faces.cpu().numpy()), geometric.surfaces.face, nearest[list(found)], markers
    )
    return dict(zip(anatomy.LANDMARKS, geometric.in_scan_frame(points + (moved - vertices)[nearest]), strict=False))


def landmark_errors(study: Study) -> Made:
    pipelines = {name: study.pipeline(landmarks=name) for name in ("geometric", "deformable", "network")}
    baselines, errors, seconds, subjects = study.baselines(list(REGISTRARS)), defaultdict(list), defaultdict(list), []
    for case in study.cases(norm=100):
        subjects.append(case.subject)
        results: dict[str, Result] = {}
        for method in (*pipelines, *baselines):
            start = time.perf_counter()
            if method in pipelines:
                (results[method],) = pipelines[method]([case.annotated])
                found = results[method].landmarks
            else:
                found = _by_baseline(method, pipelines["geometric"].bundle.template, results["geometric"])
            seconds[method].append(time.perf_counter() - start)
            unit, truth = (
                results["geometric" if method in baselines else method].mm_per_unit or np.nan,
                case.truth.landmarks,
            )
            errors[method].append(
                [
                    np.nan if (p := found.get(n)) is None or n not in truth else unit * np.linalg.norm(p - truth[n])
                    for n in _ROWS
                ]
            )

    table = Table("table_4_1", "Table 4.1: mean distance from the true landmark, mm")
    for method, rows in errors.items():
        each = np.ma.masked_invalid(rows)
        for name, column in zip(_ROWS, each.T, strict=True):
            table.put(name, method, estimate(np.mean, column.filled(np.nan), subjects=subjects))
        for title, names in (("The 10 geometric points", _GEOMETRIC), ("All 20", _ROWS)):
            if names is _GEOMETRIC or method != "geometric":
                table.put(
                    title,
                    method,
                    estimate(
                        np.mean, each[:, [_ROWS.index(n) for n in names]].mean(1).filled(np.nan), subjects=subjects
                    ),
                )
        table.put(SECONDS, method, float(np.mean(seconds[method])))
    return [table]
