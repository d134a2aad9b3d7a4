"""Fine-tunes on 20 simulated scans whose landmarks are defined otherwise, and tests on 20 more."""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from facenet3d import Pipeline
from facenet3d.cli import main as facenet3d
from facenet3d.core import anatomy
from facenet3d.data.labelled_folder import LabelledFolder
from facenet3d.data.site_labels import analysed
from facenet3d.formats.landmarks.spreadsheets import landmark_table_bytes
from facenet3d.formats.ply import ply_bytes
from facenet3d.geometry.closest import Surface
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.simulation.scans import draw_scan
from facenet3d.simulation.subjects import Population
from facenet3d.training.held_out import error_table

SCANS, SHIFT_MM, TARGET_SHARE, TARGET_MINUTES = 20, 3.0, 0.7, 10


def write_site(folder: Path, seed: int) -> None:
    """Each landmark is moved in a direction of its own, the same on every scan, and put back on the skin."""
    directions = np.random.default_rng(0).normal(size=(len(anatomy.STANDARD), 3)) * [1, 1, 0]
    shifts = torch.tensor(SHIFT_MM * directions / np.linalg.norm(directions, axis=1, keepdims=True)).float()
    folder.mkdir()
    for number in range(SCANS):
        scan = draw_scan(Population(), "user", seed, number)
        surface = Surface(MeshBatch.pack([scan.mesh.vertices], [scan.mesh.faces]), 200_000)
        labels = surface.project((scan.points[: len(shifts)] + shifts)[None], 8)[0].numpy()
        placed = {name: at for name, at, seen in zip(anatomy.STANDARD, labels, scan.on_scan, strict=False) if seen}
        (folder / f"{number}.ply").write_bytes(ply_bytes(scan.mesh.vertices.numpy(), scan.mesh.faces.numpy(), ""))
        (folder / f"{number}.landmarks.csv").write_bytes(landmark_table_bytes(placed))


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        site, later, out = (Path(temporary, name) for name in ("site", "later", "out"))
        write_site(site, 1)
        write_site(later, 2)
        start = time.process_time()
        facenet3d(["train", "experiment=finetune", f"folder={site}", f"out={out}", f"cache={out}", "device=cpu"])
        minutes = (time.process_time() - start) / 60
        before, after = (analysed(Pipeline.load(model=model), LabelledFolder(later)) for model in (None, out / "model"))
    mean = error_table(before, after)[0]
    print(f"On {SCANS} new scans:", mean)
    removed = 1 - mean["bias_after_mm"] / mean["bias_before_mm"]
    print(f"{removed:.0%} of the shift removed in {minutes:.1f} CPU minutes")
    print(f"Target: {TARGET_SHARE:.0%} in {TARGET_MINUTES}")


if __name__ == "__main__":
    main()
