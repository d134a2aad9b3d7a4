"""Runs the CUDA tests, compares CUDA's results with the CPU's, and times batches."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from inputs import write_scans

from facenet3d import Pipeline, UsageError
from facenet3d.cohort.runner import analyze_cohort
from facenet3d.core.devices import choose_device
from facenet3d.formats.scans import ScanFile
from facenet3d.pipeline.sources import Source

LARGEST_DIFFERENCE_MM, TARGET_FROM_FILES, TARGET_FROM_MESHES = 0.05, 100, 300


def scans_per_second(pipeline: Pipeline, scans: Sequence[Source]) -> float:
    start = time.perf_counter()
    pipeline(scans)  # It returns arrays on the host, so the device has finished.
    return len(scans) / (time.perf_counter() - start)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu tries this script itself")
    parser.add_argument("--scans", type=int, default=256)
    options = parser.parse_args()
    try:
        device = choose_device(options.device)
    except UsageError as error:
        sys.exit(str(error))
    print(
        "Device:", torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU, so no figure below is a GPU's"
    )
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "cuda"], cwd=Path(__file__).parents[1])

    with tempfile.TemporaryDirectory() as folder:
        paths = write_scans(Path(folder), 50_000, options.scans)
        scans = [ScanFile.open(path).parse() for path in paths]
        here, there = Pipeline.load(device="cpu")(scans[:8]), Pipeline.load(device=device, batch_size=8)(scans[:8])
        differences = [
            np.linalg.norm(point - other) * (a.mm_per_unit or np.inf)
            for a, b in zip(here, there, strict=True)
            for name, point in a.landmarks.items()
            if point is not None and (other := b.landmarks.get(name)) is not None
        ]
        same = [a.status for a in here] == [b.status for b in there] and np.mean(differences) < LARGEST_DIFFERENCE_MM
        print(f"Landmarks against the CPU's: mean {np.mean(differences):.4f} mm, largest {max(differences):.4f} mm")
        for size in (1, 16, 64):
            pipeline = Pipeline.load(device=device, batch_size=size)
            pipeline(scans[:size])
            print(f"Batches of {size}: {scans_per_second(pipeline, scans):.1f} scans a second from loaded meshes")
        start = time.perf_counter()
        analyze_cohort(Pipeline.load(device=device, outputs="tables"), paths, Path(folder, "out"))
        rate = len(paths) / (time.perf_counter() - start)
        print(f"The cohort runner, with its start: {rate:.1f} scans a second from files")
        print(f"Targets on an H100: {TARGET_FROM_MESHES} and {TARGET_FROM_FILES}")
    return int(tests.returncode != 0 or not same)


if __name__ == "__main__":
    sys.exit(main())
