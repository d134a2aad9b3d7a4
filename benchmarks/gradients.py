"""Times each of `facenet3d.ops` with its backward pass, on the face of a small and of a large scan, on one core."""

import os
import tempfile
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import torch
from inputs import write_scans

from facenet3d import analyze, ops

OPERATIONS = {
    "curvature": lambda meshes, _: ops.curvature(meshes).mean,
    "soft_histograms": lambda meshes, _: ops.soft_histograms(meshes)[..., 0],
    "closest_points": lambda meshes, _: ops.closest_points(meshes, meshes.vertices.detach()[None, :2000] + 1).points,
    "register": lambda meshes, landmarks: ops.register(meshes, landmarks).vertices,
    "midplane": lambda meshes, landmarks: ops.midplane(meshes, landmarks).offset,
    "mirror_plane": lambda meshes, _: ops.mirror_plane(meshes).offset,
    "asymmetry": lambda meshes, landmarks: ops.asymmetry(meshes, landmarks).pd,
}


def main() -> None:
    for scan_vertices in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            result = analyze(write_scans(Path(folder), scan_vertices, 1)[0], device="cpu")
        face = result.surfaces.face
        print(f"A face of {len(face.vertices):,} vertices, the least of three times")
        for name, operation in OPERATIONS.items():
            seconds = []
            for _ in range(3):
                vertices = torch.tensor(face.vertices, dtype=torch.float32, requires_grad=True)
                meshes, start = ops.MeshBatch.pack([vertices], [torch.tensor(face.faces)]), time.perf_counter()
                operation(meshes, result.face_landmarks).sum().backward()
                seconds.append(time.perf_counter() - start)
            print(f"  {name:18}{min(seconds):7.2f} s", flush=True)


if __name__ == "__main__":
    main()
