"""Simulated cohorts as files: a labelled folder with a table of the truth."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from tqdm import tqdm

from facenet3d import anatomy
from facenet3d.errors import UsageError
from facenet3d.formats.atomic import write_atomically
from facenet3d.formats.landmarks import landmark_table_bytes
from facenet3d.formats.ply import ply_bytes
from facenet3d.formats.tables import table_bytes
from facenet3d.simulation.clefts import Cleft
from facenet3d.simulation.heads import shipped_basis
from facenet3d.simulation.scans import SIMULATOR_VERSION, SimulatedScan, simulate_scan
from facenet3d.simulation.subjects import Subject, generator

TRUTH = "truth.csv"
MANIFEST = "manifest.csv"
_DEMO = {
    "control": Subject(0.3, Cleft()),
    "left_cleft": Subject(0.3, Cleft(left=0.8)),
    "right_cleft": Subject(0.25, Cleft(right=0.45), "asleep"),
    "bilateral_cleft": Subject(0.4, Cleft(0.75, 0.85)),
}


def demo_scans() -> Iterator[tuple[str, SimulatedScan]]:
    for number, (name, subject) in enumerate(_DEMO.items()):
        yield name, simulate_scan(generator("user", 0, number), subject)


def _write_scan(folder: Path, name: str, scan: SimulatedScan) -> dict[str, object]:
    """Writes the scan in its raw pose, and gives its row of the truth and of the manifest."""
    pose, subject = scan.scan_from_face, scan.subject
    comment = f"simulated by facenet3d, simulator version {SIMULATOR_VERSION}"
    mesh = ply_bytes(
        pose(scan.mesh.vertices).numpy(), scan.mesh.faces.numpy(), comment, {"part": scan.mesh.parts.numpy()}
    )
    write_atomically(folder / f"{name}.ply", mesh)
    points = zip(anatomy.LANDMARKS, pose(scan.points).numpy(), scan.on_scan, strict=False)
    write_atomically(
        folder / f"{name}.landmarks.csv", landmark_table_bytes({n: p for n, p, seen in points if seen})
    )
    if scan.correspondence is not None:
        # Not named .ply, which `analyze` would take for a scan.
        registered = ply_bytes(
            pose(scan.correspondence).numpy(), shipped_basis()["template_faces"].numpy(), comment
        )
        write_atomically(folder / f"{name}.correspondence", registered)
    normal = pose.rotation[:, 0]
    plane = torch.cat([normal, (normal @ pose.translation)[None]]).tolist()
    return dict(zip(("plane_nx", "plane_ny", "plane_nz", "plane_d"), plane, strict=True)) | {
        "scan": name,
        "cleft_type": subject.cleft.type,
        "cleft_side": subject.cleft.side,
        "severity": subject.cleft.severity,
        "repaired": subject.cleft.repaired,
        "mood": subject.mood,
        "age_days": round(subject.age_years * 365.25),
        "recorded_side": subject.cleft.side or subject.cleft.type,
    }


def write_cohort(folder: Path, scans: Iterable[tuple[str, SimulatedScan]], count: int | None = None) -> None:
    """Refuses a folder that holds anything but an earlier simulated cohort."""
    marker = folder / ".simulated"
    if folder.exists() and not marker.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not empty: choose another folder for the simulated scans")
    folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
    rows = [_write_scan(folder, name, scan) for name, scan in tqdm(scans, "simulating", count, unit="scan")]
    write_atomically(folder / TRUTH, table_bytes(list(dict.fromkeys(["scan", *rows[0]])), rows))
    write_atomically(folder / MANIFEST, table_bytes(["scan", "age_days", "recorded_side"], rows))
