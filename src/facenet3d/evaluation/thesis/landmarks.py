"""Table 4.1: the distance of each method's landmarks from the true ones.

Our `deformable` first fits the template's modes, which the thesis and the baselines do not have. So each registration
is also run from two starts that all share: the template as the geometric landmarks place it, and after the fit of its
modes.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from facenet3d.core import anatomy
from facenet3d.core.result import Mesh, Result
from facenet3d.evaluation.baselines.registrars import REGISTRARS
from facenet3d.evaluation.thesis.study import SECONDS, Made, Study
from facenet3d.geometry.closest import Surface
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.transforms import procrustes
from facenet3d.models.template import Template
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.stages.faces import face_surface
from facenet3d.stages.landmarks.geometric_rules import ON_FACE
from facenet3d.stages.landmarks.records import UNKNOWN
from facenet3d.stages.registration.modes import fit_modes
from facenet3d.stages.registration.protocol import RegistrationMethod
from facenet3d.studies.estimates import POSITIVE, Table, mean_estimate

_ROWS = [anatomy.POINTS[k] for k in anatomy.indices("n prn sn al ls sto li sl sbal cph ch gn en ex")]
_GEOMETRIC = [name for name in _ROWS if anatomy.index(name) in ON_FACE]
_STARTS = ("without modes", "with modes")
Found = dict[str, np.ndarray | None]


@dataclass(frozen=True)
class _Ours:
    """A registration stage, unlike a baseline's function."""

    registration: RegistrationMethod


@dataclass(frozen=True)
class _Marked:
    """The crop and landmarks of `landmarks=geometric`, on the unit face."""

    pipeline: Pipeline
    result: Result
    surface: Surface
    markers: torch.Tensor
    spread: torch.Tensor

    @classmethod
    def of(cls, pipeline: Pipeline, result: Result) -> "_Marked":
        assert result.surfaces is not None
        template, crop, width = pipeline.bundle.template, result.surfaces.face, result.surfaces.face_width
        markers, spread = template.points.clone(), torch.full_like(template.points[:, 0], UNKNOWN)
        for k, radius in zip(ON_FACE, pipeline.stages.models.networks["radii"].geometric, strict=False):
            if (point := result.face_landmarks.get(anatomy.POINTS[k])) is not None:
                markers[k], spread[k] = markers.new_tensor(point / width), radius
        meshes = MeshBatch.pack(
            [markers.new_tensor(crop.vertices / width)], [torch.from_numpy(crop.faces).to(pipeline.device)]
        )
        return cls(pipeline, result, face_surface(meshes), markers[None], spread[None])

    def starts(self) -> dict[str, Template]:
        """Templates that lie on the crop and have no modes left."""
        template, found = self.pipeline.bundle.template, self.spread[0] < UNKNOWN
        placed = procrustes(template.points[found], self.markers[0, found])
        fit = fit_modes(template, self.surface, self.markers, self.spread)
        rigid = replace(template, modes=0 * template.modes, point_modes=0 * template.point_modes)
        shapes = (placed(template.vertices), placed(template.points)), (fit.vertices[0], fit.points[0])
        return {name: replace(rigid, vertices=v, points=p) for name, (v, p) in zip(_STARTS, shapes, strict=True)}

    def registered(self, method: "_Ours | Callable | None", start: Template) -> Found:
        """The template's landmarks after a registration, each at its closest point of the scan."""
        assert self.result.surfaces is not None
        points, width = start.points, self.result.surfaces.face_width
        if isinstance(method, _Ours):
            points = method.registration(start, self.surface, self.markers, self.spread).points[0]
        elif method:
            found, nearest = self.spread[0] < UNKNOWN, self.pipeline.bundle.template.point_vertices
            vertices, markers = (
                width * each.cpu().double().numpy() for each in (start.vertices, self.markers[0, found])
            )
            moved = method(
                Mesh(vertices, start.faces.cpu().numpy()),
                self.result.surfaces.face,
                nearest[found].cpu().numpy(),
                markers,
            )
            points = points + points.new_tensor((moved - vertices) / width)[nearest]
        on_scan = width * self.surface.project(points[None], 12)[0].cpu().double().numpy()
        return dict(zip(anatomy.LANDMARKS, self.result.in_scan_frame(on_scan), strict=False))


def _registrations(
    pipeline: Pipeline, geometric: Result, methods: dict[str, Any]
) -> Iterator[tuple[str, Callable[[], Found]]]:
    marked = _Marked.of(pipeline, geometric)
    for name, start in marked.starts().items():
        yield from ((f"{method}, {name}", partial(marked.registered, how, start)) for method, how in methods.items())


def _table(name: str, title: str, scans: dict[str, list[tuple[str, float, list[float]]]]) -> Table:
    """From each method's subject, seconds and errors on each scan."""
    table = Table(name, title)
    for method, rows in scans.items():
        subjects, seconds, errors = zip(*rows, strict=True)
        each = np.ma.masked_invalid(errors)
        has_others = each[:, [name not in _GEOMETRIC for name in _ROWS]].count()
        groups = {name: [name] for name in _ROWS} | {"The 10 geometric points": _GEOMETRIC}
        for heading, names in (groups | ({"All 20": _ROWS} if has_others else {})).items():
            means = each[:, [_ROWS.index(name) for name in names]].mean(1).filled(np.nan)
            table.put(heading, method, mean_estimate(means, subjects, POSITIVE))
        table.put(SECONDS, method, float(np.mean(seconds)))
    return table


def landmark_errors(study: Study) -> Made:
    settings, marking = study.settings, study.pipeline(landmarks="geometric")
    pipelines = {
        name: study.pipeline(landmarks=name) for name in study.with_chosen("landmarks", settings.landmark_methods)
    }
    ours = {settings.analysis.variants["registration"].name: _Ours(marking.stages.models.registration)}
    registrations = {"no registration": None, **ours, **{name: REGISTRARS[name] for name in settings.baselines}}
    scans = defaultdict[str, list](list)

    def note(method: str, start: float, found: Found, unit: float | None) -> None:
        truth = case.truth.landmarks
        misses = [
            np.nan if (p := found.get(n)) is None or n not in truth else np.linalg.norm(p - truth[n]) for n in _ROWS
        ]
        scans[method].append(
            (case.subject, time.perf_counter() - start, (np.array(misses) * (unit or np.nan)).tolist())
        )

    for case in study.cases(norm=100):
        results = {}
        for method, pipeline in pipelines.items():
            start, (results[method],) = time.perf_counter(), pipeline([case.annotated])
            note(method, start, results[method].landmarks, results[method].mm_per_unit)
        if (geometric := results.get(marking.settings.method.landmarks) or marking([case.annotated])[0]).mm_per_unit:
            with marking.computing():
                for method, run in _registrations(marking, geometric, registrations):
                    note(method, time.perf_counter(), run(), geometric.mm_per_unit)
    whole = {method: scans.pop(method) for method in pipelines}
    return [
        _table("table_4_1", "Table 4.1: mean distance from the true landmark, mm", whole),
        _table("table_4_1_registrations", "Table 4.1, for each registration from the same two starts, mm", scans),
    ]
