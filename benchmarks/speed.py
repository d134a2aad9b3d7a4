"""Times each stage, from file to written meshes and report, and MeshMonk on the same scans, on one core.

The scans and MeshMonk's template come from the folder that FACENET3D_REAL_DATA names. Without it they are
simulated adults and facenet3d's own template, which is of the same size.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import trimesh
from inputs import REAL_DATA

from facenet3d import Pipeline, Result
from facenet3d.cohort.runner import analyze_cohort
from facenet3d.core.devices import keep_freed_memory
from facenet3d.simulation.heads import shipped_basis

TARGET_SPEED_UP, TARGET_MEMORY_GB = 30, 1.5


def meshmonk_seconds(path: Path, result: Result) -> float:
    """Its registration alone. It cannot find a face, so it gets the scan upright, facing outward and in mm."""
    import meshmonk

    if REAL_DATA:
        template = trimesh.load_mesh(REAL_DATA / "meshmonk-template/Template.obj")
    else:
        template = trimesh.Trimesh(shipped_basis()["template_vertices"], shipped_basis()["template_faces"])
    scan = trimesh.load_mesh(path)
    tip = template.vertices[template.vertices[:, 2].argmax()]
    if result.repairs.get("share_turned_outward", 0) > 0.5:
        scan.invert()
    scan.vertices = result.in_face_frame(scan.vertices) - result.face_landmarks["prn"] + tip
    start = time.perf_counter()
    meshmonk.pyramid_register(floating=template, target=scan, rigid_params={"use_scaling": True})
    return time.perf_counter() - start


def cold_start(path: Path, out: Path) -> tuple[float, float]:
    """Seconds and peak gigabytes of the command on one scan."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "facenet3d", "analyze", path, "--out", out, "device=cpu"]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vertices", type=int, default=50_000)
    parser.add_argument("--scans", type=int, default=8)
    parser.add_argument("--meshmonk-scans", type=int, default=3)
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        subprocess.run(
            [sys.executable, Path(__file__).with_name("inputs.py"), folder, str(options.vertices), str(options.scans)],
            check=True,
        )
        paths = sorted(folder.glob("*.obj"))
        seconds, gigabytes = cold_start(paths[0], folder / "cold")

        keep_freed_memory()
        pipeline = Pipeline.load(device="cpu")
        results = pipeline(paths)
        pipeline.clock.seconds.clear()
        # The two take turns, so that a machine whose speed drifts favours neither.
        rounds, ours, theirs = min(options.meshmonk_scans, len(paths)) if find_spec("meshmonk") else 0, [], []
        for number in range(rounds + 1):
            start = time.perf_counter()
            analyze_cohort(pipeline, paths, folder / f"out{number}")
            ours.append((time.perf_counter() - start) / len(paths))
            if number < rounds:
                theirs.append(meshmonk_seconds(paths[number], results[number]))

        print(f"{len(paths)} {'real' if REAL_DATA else 'simulated'} scans of {options.vertices:,} vertices")
        for stage, total in pipeline.clock.seconds.items():
            print(f"  {stage:14}{1000 * total / len(paths) / len(ours):7.0f} ms")
        print(f"  {'per scan':14}{1000 * np.mean(ours):7.0f} ms")
        print(f"One scan from a cold start: {seconds:.1f} s, {gigabytes:.2f} GB (target: under {TARGET_MEMORY_GB} GB)")
        if theirs:
            ratio = np.mean(theirs) / np.mean(ours)
            print(f"MeshMonk: {np.mean(theirs):.1f} s, {ratio:.1f} times as long (target: {TARGET_SPEED_UP})")
        else:
            print("MeshMonk was not run. It needs the [meshmonk] extra.")


if __name__ == "__main__":
    main()
