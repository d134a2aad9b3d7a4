"""Inputs that must not pass as `ok` with wrong landmarks: spoilt scans, fragments, and things with no face."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from numpy.random import Generator

from facenet3d.core import anatomy
from facenet3d.core.anatomy import Part
from facenet3d.core.errors import ScanError
from facenet3d.data.cases import Case
from facenet3d.formats.scans import scan_from_arrays
from facenet3d.simulation.export import raw_pose
from facenet3d.simulation.noise import smooth_field
from facenet3d.simulation.scanner import keep_vertices
from facenet3d.simulation.scans import SimulatedScan, simulate_scan
from facenet3d.simulation.subjects import MISHAPS, Population, draw_subject, generator

_FACELESS = ("back_of_head", "no_head", "crumpled")
KINDS = (*MISHAPS, "fragment", "fragment", *_FACELESS)


def _damaged(rng: Generator, scan: SimulatedScan, kind: str) -> SimulatedScan:
    mesh = scan.mesh
    if kind == "fragment":
        centre = scan.points[rng.choice(anatomy.indices("n prn sn sto gn en ex ch t"))]
        return replace(scan, mesh=keep_vertices(mesh, (mesh.vertices - centre).norm(dim=1) < rng.uniform(20, 60)))
    if kind == "crumpled":
        return replace(scan, mesh=replace(mesh, vertices=mesh.vertices + 14 * smooth_field(rng, mesh.vertices, 45, 3)))
    keep = {
        "back_of_head": (mesh.parts != Part.FACE) & (mesh.parts != Part.GLASSES),
        "no_head": mesh.parts >= Part.CLOTHING,
    }
    return replace(scan, mesh=keep_vertices(mesh, keep[kind])) if kind in keep else scan


def damaged_cases(population: Population, split: str, seed: int, count: int) -> Iterator[Case]:
    """Their truth includes the landmarks that the damage hides, so a guessed landmark counts too."""
    for number in range(count):
        rng, kind = generator(split, seed, number), KINDS[number % len(KINDS)]
        while True:  # Some draws leave nothing, as when a scan of a head alone loses its head.
            subject = replace(draw_subject(rng, population), mishap=kind if kind in MISHAPS else None)
            scan = _damaged(rng, simulate_scan(rng, subject), kind)
            mesh, truth = raw_pose(replace(scan, on_scan=torch.ones_like(scan.on_scan)))
            try:
                read = scan_from_arrays(mesh.vertices, mesh.faces)
            except ScanError:
                continue
            yield Case(f"{kind}_{number}", read, replace(truth, dense={}), has_face=kind not in _FACELESS)
            break
