"""Simulated cohorts as files: a labelled folder with a table of the truth."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from tqdm import tqdm

from facenet3d.core import anatomy
from facenet3d.core.errors import UsageError
from facenet3d.core.ranges import Count, Whole
from facenet3d.core.result import Mesh, Plane
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.ply import ply_bytes
from facenet3d.formats.tables import table_bytes
from facenet3d.formats.truth import TRUTH_TABLE, Truth
from facenet3d.geometry.mesh import area_vectors, take
from facenet3d.simulation.clefts import Cleft
from facenet3d.simulation.scans import SIMULATOR_VERSION, SimulatedScan, draw_scan, simulate_scan
from facenet3d.simulation.subjects import Population, Shares, Subject, generator

MANIFEST = "manifest.csv"
#: Each subject with a seed that gives a whole raw scan, and not one that is already cut down to the face.
_DEMO = {
    "control": (Subject(0.3, Cleft()), 3),
    "left_cleft": (Subject(0.3, Cleft(left=0.8)), 4),
    "right_cleft": (Subject(0.25, Cleft(right=0.45), "asleep"), 5),
    "bilateral_cleft": (Subject(0.4, Cleft(0.75, 0.85)), 2),
}


@dataclass(frozen=True)
class CohortSettings:
    """The structured config of `simulate.yaml`."""

    scans: Count
    seed: Whole
    population: Shares
    ict: Path | None

    def draw(self) -> Iterator[tuple[str, SimulatedScan]]:
        population = Population.of(self.population, self.ict)
        return ((f"seed{self.seed}_{n:05}", draw_scan(population, "user", self.seed, n)) for n in range(self.scans))


def demo_scans() -> Iterator[tuple[str, SimulatedScan]]:
    for number, (name, (subject, seed)) in enumerate(_DEMO.items()):
        yield name, simulate_scan(generator("user", seed, number), subject)


def raw_pose(scan: SimulatedScan) -> tuple[Mesh, Truth]:
    """The scan as a scanner would deliver it, and the truth in that frame."""
    pose, cleft = scan.scan_from_face, scan.subject.cleft
    vertices = pose(scan.mesh.vertices)
    corners = take(vertices, scan.mesh.faces)
    dense = {
        "triangle_centres": corners.mean(1),
        "triangle_areas": area_vectors(corners).norm(dim=1),
        "triangle_parts": take(scan.mesh.parts, scan.mesh.faces).amax(1).byte(),
    }
    dense["cleft_extent"] = torch.tensor(scan.cleft_extent)
    if scan.correspondence is not None:
        dense["correspondence"] = pose(scan.correspondence)
    points = zip(anatomy.LANDMARKS, pose(scan.points).numpy(), scan.on_scan, strict=False)
    normal = pose.rotation[:, 0]
    return Mesh(vertices.numpy(), scan.mesh.faces.numpy()), Truth(
        {name: point for name, point, seen in points if seen},
        Plane(normal.numpy(), float(normal @ pose.translation)),
        cleft.type,
        cleft.side,
        cleft.severity,
        {name: values.numpy() for name, values in dense.items()},
        repaired=cleft.repaired,
    )


def _write_scan(path: Path, scan: SimulatedScan) -> dict[str, object]:
    """Writes a scan with its labels, and gives its row of the truth and of the manifest."""
    mesh, truth = raw_pose(scan)
    comment = f"simulated by facenet3d, simulator version {SIMULATOR_VERSION}"
    write_atomically(path, ply_bytes(mesh.vertices, mesh.faces, comment))
    return truth.write_beside(path) | {
        "mood": scan.subject.mood,
        "age_days": round(scan.subject.age_years * 365.25),
        "group": "control" if truth.cleft_type == "none" else "cleft",
        "recorded_side": truth.cleft_side or truth.cleft_type,
    }


def write_cohort(folder: Path, scans: Iterable[tuple[str, SimulatedScan]], count: int | None = None) -> None:
    """Refuses a folder that holds anything but an earlier simulated cohort."""
    marker = folder / ".simulated"
    if folder.exists() and not marker.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not empty: choose another folder for the simulated scans")
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
    rows = [_write_scan(folder / f"{name}.ply", scan) for name, scan in tqdm(scans, "simulating", count, unit="scan")]
    write_atomically(folder / TRUTH_TABLE, table_bytes(list(rows[0]), rows))
    write_atomically(folder / MANIFEST, table_bytes(["scan", "age_days", "group", "recorded_side"], rows))
