"""Meshes and strategies that several tests use."""

import csv
import json
import os
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
import trimesh
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from facenet3d.cli import main
from facenet3d.cohort.folder import OutputFolder
from facenet3d.geometry.mesh import MeshBatch

RELEASED = Path(__file__).with_name("released") / "0.1.0"
seeds = st.integers(0, 2**31)


def rotation(seed):
    return Rotation.from_quat(np.random.default_rng(seed).standard_normal(4)).as_matrix()


def tensor(values, device="cpu"):
    return torch.tensor(np.asarray(values), dtype=torch.float32, device=device)


def batch(meshes, device="cpu"):
    faces = [torch.tensor(np.asarray(mesh.faces), device=device) for mesh in meshes]
    return MeshBatch.pack([tensor(mesh.vertices, device) for mesh in meshes], faces)


def sphere(radius=1.0, subdivisions=4):
    return trimesh.creation.icosphere(subdivisions, radius)


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def mean_distance(one, other):
    """Over the landmarks that both dictionaries place."""
    shared = [name for name in one if one[name] is not None and other.get(name) is not None]
    assert len(shared) >= 5
    return np.mean([np.linalg.norm(one[name] - other[name]) for name in shared])


def glb(scene, data=b""):
    text = json.dumps(scene).encode()
    text += b" " * (-len(text) % 4)
    data = data and struct.pack("<I", len(data)) + b"BIN\0" + data
    return b"glTF" + struct.pack("<3I", 2, 20 + len(text) + len(data), len(text)) + b"JSON" + text + data


def analyze(*words, out):
    return main(["analyze", *map(str, words), "--out", str(out)])


def train(out, *overrides, wandb="disabled"):
    return main(["train", *overrides, f"out={out}", f"cache={out.parent / 'cache'}", f"wandb={wandb}", "device=cpu"])


def compare(out, table, tmp_path):
    (pairs := tmp_path / "pairs.csv").write_text(table, encoding="utf-8")
    return main(["compare", str(out), "--pairs", str(pairs), "--out", str(tmp_path / "compared")])


def enter(out, name, key, value):
    """Does what the workspace does for an entry on a scan, and for a key of None undoes the last."""
    from facenet3d.review.workspace import Workspace

    folder = OutputFolder(out)
    edit_log = folder.edit_log("corrections", folder.record(name)["sha256"])
    edit_log.put(key, value, edit_log.values().get(key)) if key else edit_log.undo(edit_log.steps())
    return Workspace(out)


def move_tip(out, name, mm=2):
    record = OutputFolder(out).record(name)
    tip = np.array(record["landmarks"]["prn"]["position"]) + mm * np.array(record["face_from_scan"][0][:3])
    return enter(out, name, "landmark prn", tip.tolist())


def everything_in(folder):
    """The names and contents of its files."""
    return b"".join(
        str(path.relative_to(folder)).encode() + path.read_bytes() for path in folder.rglob("*") if path.is_file()
    )


def cohort(out):
    return {row["scan"]: row for row in rows(out / "cohort.csv")}


def junk(*paths):
    """Files that fail at once, for tests about names."""
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("junk")


def points(out):
    return {
        (row["scan"], row["landmark"]): np.array([row[a] or 0 for a in "xyz"], float)
        for row in rows(out / "landmarks.csv")
    }


def assert_same_landmarks(out, reference):
    found, expected = points(out), points(reference)
    assert found.keys() == expected.keys() and max(np.linalg.norm(found[key] - expected[key]) for key in found) < 0.02


def started(*words, out, environment=None):
    command = [sys.executable, "-m", "facenet3d", "analyze", *words, "--out", out]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment)


def wait_for_results(process, out, count):
    while len(list(out.glob("scans/*/face.ply"))) < count:
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.02)


def fragile(number):
    """Kills its process on a 3."""
    return os._exit(9) if number == 3 else number
