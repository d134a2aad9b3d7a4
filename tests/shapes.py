"""Meshes and strategies that several tests use."""

import csv

import numpy as np
import torch
import trimesh
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from facenet3d.geometry.mesh import MeshBatch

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
