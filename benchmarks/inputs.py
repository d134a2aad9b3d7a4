"""Scans of a chosen size for the benchmarks: `python benchmarks/inputs.py FOLDER VERTICES COUNT`."""

import os
import sys
from itertools import cycle
from pathlib import Path

import numpy as np
import trimesh

from facenet3d.data.cases import simulated_cases
from facenet3d.data.labelled_folder import LabelledFolder
from facenet3d.simulation.subjects import Population

REAL_DATA = Path(folder) if (folder := os.environ.get("FACENET3D_REAL_DATA")) else None


# More files than this are links to the first ones, which saves disk and no work.
_DISTINCT = 32


def resized(mesh: trimesh.Trimesh, vertices: int) -> trimesh.Trimesh:
    """The same surface with about this many vertices, by splitting the largest triangles in three."""
    while 4 * len(mesh.vertices) <= vertices:
        mesh = mesh.subdivide()
    while (missing := vertices - len(mesh.vertices)) > 0:
        split = np.argsort(-mesh.area_faces)[:missing]
        (a, b, c), middle = mesh.faces[split].T, len(mesh.vertices) + np.arange(len(split))
        faces = [np.delete(mesh.faces, split, 0), *(np.stack([p, q, middle], 1) for p, q in ((a, b), (b, c), (c, a)))]
        mesh = trimesh.Trimesh(
            np.vstack([mesh.vertices, mesh.triangles_center[split]]), np.vstack(faces), process=False
        )
    return mesh


def write_scans(folder: Path, vertices: int, count: int) -> list[Path]:
    cases = (
        LabelledFolder(REAL_DATA / "scans")
        if REAL_DATA
        else simulated_cases(Population(0, 0), "user", 0, min(count, 8))
    )
    rng, paths = np.random.default_rng(0), [folder / f"{number:04}.obj" for number in range(count)]
    for path, case in zip(paths[:_DISTINCT], cycle(cases), strict=False):
        scan = case.turned(rng).scan
        resized(trimesh.Trimesh(scan.vertices, scan.faces, process=False), vertices).export(path, include_normals=False)
    for path, original in zip(paths[_DISTINCT:], cycle(paths[:_DISTINCT]), strict=False):
        path.hardlink_to(original)
    return paths


if __name__ == "__main__":
    write_scans(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
