"""How far the landmarks move when the same face comes in another form."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator

from facenet3d.core import anatomy
from facenet3d.core.result import Mesh
from facenet3d.data.cases import Case, subdivided
from facenet3d.evaluation.scores import Row
from facenet3d.evaluation.summary import mean_of
from facenet3d.formats.scans import scan_from_arrays
from facenet3d.formats.truth import Truth
from facenet3d.pipeline.pipeline import Pipeline
from facenet3d.simulation.props import Piece
from facenet3d.simulation.scanner import remesh

_FORMS = ("turned", "mirrored", "subdivided", "remeshed")
MEANS = tuple(f"{name}_mm" for name in _FORMS)
_REMESHED_EDGE_MM, _FACES_BEFORE_REMESHING = 1.0, 600_000


def _forms(rng: Generator, case: Case, mm_per_unit: float) -> list[Case]:
    mesh, landmarks = Mesh(case.scan.vertices, case.scan.faces), case.truth.landmarks
    mirrored = {
        anatomy.POINTS[anatomy.MIRRORED[anatomy.index(name)]]: point * [-1, 1, 1] for name, point in landmarks.items()
    }
    once, fine = subdivided(mesh, len(mesh.faces) + 1), subdivided(mesh, _FACES_BEFORE_REMESHING)
    vertices = torch.from_numpy(fine.vertices * mm_per_unit).float()
    new = remesh(
        rng,
        Piece(vertices, torch.from_numpy(fine.faces), torch.zeros(len(vertices)).long()),
        _REMESHED_EDGE_MM,
    )
    return [
        case.turned(rng),
        Case(case.name, scan_from_arrays(mesh.vertices * [-1, 1, 1], mesh.faces[:, ::-1]), Truth(mirrored)),
        replace(case, scan=scan_from_arrays(once.vertices, once.faces)),
        replace(case, scan=scan_from_arrays(new.vertices.numpy() / mm_per_unit, new.faces.numpy())),
    ]


def invariance_row(pipeline: Pipeline, case: Case, rng: Generator) -> Row:
    (first,) = pipeline([case.scan])
    row: Row = {"scan": case.name, "subject": case.subject, "mesh_digest": case.mesh_digest, "status": first.status}
    if first.mm_per_unit:
        measured = {
            n: p for n in anatomy.STANDARD if first.states[n] == "measured" and (p := first.landmarks[n]) is not None
        }
        forms = _forms(rng, replace(case, truth=Truth(measured)), first.mm_per_unit)
        for name, form, result in zip(_FORMS, forms, pipeline(form.scan for form in forms), strict=True):
            moves = [
                np.linalg.norm(p - old)
                for n, old in form.truth.landmarks.items()
                if (p := result.landmarks.get(n)) is not None
            ]
            row[f"{name}_mm"] = np.mean(moves) * first.mm_per_unit if moves else np.inf
    return row


def summarise_invariance(rows: Sequence[Row]) -> dict[str, float]:
    return {"scans": len(rows)} | {name: mean for name in MEANS if (mean := mean_of(rows, name)) is not None}
