"""The fused CUDA kernel without a GPU, and PyTorch3D where it is installed."""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from shapes import batch, mean_distance, sphere

import facenet3d
from facenet3d.geometry import neighbours
from facenet3d.geometry.backends import using_backend
from facenet3d.geometry.pytorch3d_backend import PyTorch3DBackend
from facenet3d.geometry.rendering import rasterize

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
needs_pytorch3d = pytest.mark.skipif(not find_spec("pytorch3d"), reason="PyTorch3D is not installed")
AGAINST_THE_TREE = """
import torch
from facenet3d.geometry.neighbours import fused_search, kd_tree_search
torch.manual_seed(0)
points, queries = torch.randn(2, 150, 3), torch.randn(2, 70, 3)
for k in (1, 5):
    assert torch.equal(fused_search(points.to("{0}"))(queries.to("{0}"), k).cpu(), kd_tree_search(points)(queries, k))
twins = torch.cat([points, points], 1).to("{0}")
nearest, twin = fused_search(twins)(queries.to("{0}"), 2).unbind(2)
assert torch.equal(nearest + 150, twin)
"""


@needs_triton
def test_the_fused_search_gives_the_kd_trees_neighbours(device):
    environment = os.environ | {"TRITON_INTERPRET": str(int(device.type == "cpu"))}
    subprocess.run([sys.executable, "-c", AGAINST_THE_TREE.format(device)], env=environment, check=True)


@needs_triton
@pytest.mark.parametrize("single", [False, True])
def test_the_fused_search_compiles_for_an_h100(single, tmp_path, monkeypatch):
    """Triton turns an argument of 1 into a constant."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    import triton
    from triton.backends.compiler import GPUTarget

    from facenet3d.geometry.fused_search import TILE, nearest_kernel

    constants = TILE | ({"k": 1} if single else {})
    types = dict(zip(nearest_kernel.arg_names, ["*fp32", "*fp32", "*i32", "i32", "i32", "i32"], strict=False))
    source = triton.compiler.ASTSource(nearest_kernel, types | dict.fromkeys(constants, "constexpr"), constants)
    assert len(triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]) > 1000


def test_asking_for_pytorch3d_without_it_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "pytorch3d.ops", None)
    with pytest.raises(facenet3d.UsageError, match="needs PyTorch3D"):
        facenet3d.Pipeline.load(backend="pytorch3d")


@needs_pytorch3d
@pytest.mark.parametrize("near", [8.0, 0.3])
def test_pytorch3d_draws_and_searches_alike(device, near):
    meshes = batch(
        [sphere(0.7, 2).apply_translation([0.2, 0.1, 0]), sphere(0.5, 3).apply_translation([0, -0.4, -1])], device
    )
    points = meshes.vertices[None]
    ours = rasterize(meshes, 48, near), neighbours.neighbour_search(points)(points + 0.013, 1)
    with using_backend(PyTorch3DBackend()):
        theirs = rasterize(meshes, 48, near), neighbours.neighbour_search(points)(points + 0.013, 1)
    assert (ours[0].faces == theirs[0].faces).float().mean() > 0.995 and torch.equal(ours[1], theirs[1])
    # It adds an epsilon to each triangle's area, which shows on those seen edge-on.
    assert ((ours[0].depth - theirs[0].depth).abs() < 1e-3).float().mean() > 0.999


@needs_pytorch3d
def test_meshes_go_in_and_come_out(pipeline, infants, results):
    from pytorch3d.structures import Meshes

    scans = [infants[name][0] for name in ("control", "left_cleft")]
    meshes = Meshes(
        [torch.tensor(each.vertices).float() for each in scans], [torch.tensor(each.faces) for each in scans]
    )
    assert [each.cleft_type for each in pipeline(meshes)] == ["none", "unilateral"]
    result = facenet3d.analyze(meshes[1], backend="pytorch3d")
    assert mean_distance(result.landmarks, results["left_cleft"].landmarks) < 0.02
    np.testing.assert_allclose(
        result.surfaces.registered.to_pytorch3d().verts_packed(), result.surfaces.registered.vertices, atol=1e-4
    )
