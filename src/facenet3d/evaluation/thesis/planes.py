"""Table 6.2, and the 2011 paper's study of turned heads with blocks on their cheeks."""

import time
from collections import defaultdict
from functools import partial
from itertools import product

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from facenet3d.core.result import Mesh, Plane, Result
from facenet3d.data.cases import subdivided
from facenet3d.evaluation.reference import plane_of
from facenet3d.evaluation.thesis.plane_methods import PlaneMethods
from facenet3d.evaluation.thesis.study import SECONDS, Made, Study
from facenet3d.geometry.closest import Surface
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.stages.midplane.learning import LearningPlane
from facenet3d.stages.midplane.mirror import MirrorPlane
from facenet3d.stages.midplane.plane import Midplane
from facenet3d.studies.estimates import POSITIVE, Table, mean_estimate

_LIMITS = (POSITIVE, (0.0, 1.0))  # of the angle and the F-measure
_TURNS_DEG = (0, 30, 60, 90)
# In face widths: a block's place on the cheek, and the ranges of its half side and its height.
_CHEEK, _HALF_SIDE, _HEIGHT = (0.5, -0.25), (0.08, 0.17), (0.06, 0.25)


def plane_scores(found: Plane, true: Plane, mesh: Mesh) -> tuple[float, float]:
    """The angle in degrees, and the F1 by area of being left of the plane."""
    corners, cosine = mesh.vertices[mesh.faces], found.normal @ true.normal
    centres, areas = (
        corners.mean(1),
        np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1),
    )
    left, truly_left = (
        (centres @ found.normal - found.d) * (1 if cosine >= 0 else -1) > 0,
        centres @ true.normal > true.d,
    )
    return np.degrees(np.arccos(min(abs(cosine), 1))), 2 * areas @ (left & truly_left) / (
        areas @ left + areas @ truly_left
    )


def plane_errors(study: Study) -> Made:
    """Where a scan has no true plane, the methods are set against the default pipeline's."""
    methods, default = (
        PlaneMethods.of(study, study.with_chosen("midplane", study.settings.planes + study.settings.baselines)),
        Pipeline.of(study.settings.analysis.as_shipped()),
    )
    scores, subjects = defaultdict(list), []
    for case in study.cases(unilateral=35, bilateral=10, control=5):
        results, true = methods(case), case.truth.plane or default([case.scan])[0].plane
        subjects.append(case.subject)
        for name in methods.pipelines:
            result = results.get(name)
            if result and result.surfaces and result.plane and true:
                face = result.surfaces.face
                scores[name].append(
                    plane_scores(result.plane, true, Mesh(result.in_scan_frame(face.vertices), face.faces))
                )
            else:
                scores[name].append((np.nan, np.nan))
    table = Table(
        "table_6_2",
        "Table 6.2: planes against the true one, or without one against the default pipeline's",
        3,
        one_unit=False,
    )
    for name, rows in scores.items():
        for title, column, limits in zip(("Angle, °", "F-measure"), np.array(rows).T, _LIMITS, strict=True):
            table.put(name, title, mean_estimate(column, subjects, limits))
        table.put(name, "Share with a plane", float(np.isfinite(rows)[:, 0].mean()))
        table.put(name, SECONDS, float(np.mean(methods.seconds[name] or np.nan)))
    return [table]


def _with_blocks(rng: Generator, result: Result) -> Mesh:
    """The crop in face widths, with a block on one cheek or both."""
    assert result.surfaces is not None
    mesh = subdivided(result.surfaces.face, 30_000)
    vertices = mesh.vertices / result.surfaces.face_width
    for side in ((-1,), (1,), (-1, 1))[rng.integers(3)]:
        under = (np.abs(vertices[:, :2] - np.multiply(_CHEEK, (side, 1))).max(1) < rng.uniform(*_HALF_SIDE)) & (
            vertices[:, 2] > -0.6
        )
        vertices[under] += rng.uniform(*_HEIGHT) * np.array([0.6 * side, 0, 0.8])
    return Mesh(vertices, mesh.faces)


def _without_pose(pipeline: Pipeline, head: MeshBatch) -> Midplane:
    method = pipeline.stages.midplane
    if isinstance(method, LearningPlane):
        return method.of_meshes(head, pipeline.stages.models)
    assert isinstance(method, MirrorPlane)
    return method.of_surface(Surface(head, 30_000))


def turned_heads(study: Study) -> Made:
    """The methods get the turned head as it is, with no pose step before them."""
    cropper = study.pipeline()
    methods = {
        name: partial(_without_pose, study.pipeline(midplane=name))
        for name in ("learning2011", "mirror", *study.settings.baselines)
    }
    rng, scores, seconds, subjects = (
        np.random.default_rng(study.settings.seed),
        defaultdict(list),
        defaultdict(list),
        [],
    )
    for case in study.cases(adult=10):
        (result,) = cropper([case.annotated])
        if not (result.surfaces and (given := case.truth.plane or plane_of(case.truth.landmarks) or result.plane)):
            continue
        subjects.append(case.subject)
        point, beside = (
            result.in_face_frame(given.normal * (given.d + np.array([[0], [1]]))) / result.surfaces.face_width
        )
        normal, head = (beside - point) / np.linalg.norm(beside - point), _with_blocks(rng, result)
        for yaw, roll in product(_TURNS_DEG, repeat=2):
            turn = Rotation.from_euler("yz", [yaw, roll], degrees=True).as_matrix()
            turned = Mesh(head.vertices @ turn.T, head.faces)
            batch = MeshBatch.pack(
                [torch.from_numpy(turned.vertices).float().to(cropper.device)],
                [torch.from_numpy(turned.faces).to(cropper.device)],
            )
            for name, method in methods.items():
                start = time.perf_counter()
                with cropper.computing():
                    plane = method(batch)
                found = Plane(plane.normal[0].cpu().double().numpy(), float(plane.offset))
                seconds[name].append(time.perf_counter() - start)
                true = Plane(turn @ normal, normal @ point)
                scores[f"Yaw {yaw}°, roll {roll}°", name].append(
                    plane_scores(found, true, turned) if np.isfinite(found.d) else (np.nan, np.nan)
                )
    tables = [
        Table("rotation_angle", "Turned heads with cheek blocks: angle from the true plane, °", 1),
        Table("rotation_f_measure", "Turned heads with cheek blocks: F-measure", 3),
    ]
    for (pose, name), rows in scores.items():
        for table, column, limits in zip(tables, np.array(rows).T, _LIMITS, strict=True):
            table.put(pose, name, mean_estimate(column, subjects, limits))
    for name, each in seconds.items():
        tables[0].put(SECONDS, name, {"value": float(np.mean(each)), "digits": 2})
    return [*tables]
