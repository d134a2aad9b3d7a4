import numpy as np
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RBFInterpolator
from scipy.spatial.transform import Rotation
from shapes import batch, rotation, seeds, sphere, tensor
from torch.testing import assert_close

from facenet3d.geometry.transforms import Similarity, angle_deg, frame_from_axes, procrustes, rotation_from_vector
from facenet3d.geometry.warps import gaussian_weights, spline_weights

vectors = st.tuples(*[st.floats(-3, 3, width=32)] * 3)


@given(vector=vectors)
def test_rotation_from_vector_matches_scipy(device, vector):
    expected = tensor(Rotation.from_rotvec(vector).as_matrix(), device)
    assert_close(rotation_from_vector(tensor(vector, device)), expected, atol=1e-5, rtol=0)


@given(seed=seeds, scale=st.floats(0.01, 100))
def test_procrustes_recovers_a_similarity_and_its_inverse_undoes_it(device, seed, scale):
    points = tensor(np.random.default_rng(seed).normal(size=(12, 3)), device)
    truth = Similarity(tensor(rotation(seed), device), tensor(scale, device), scale * points[0])
    found = procrustes(points, truth(points))
    assert_close(found.rotation, truth.rotation, atol=1e-4, rtol=0)
    assert_close((found.inverse() @ truth)(points), points, atol=1e-3, rtol=0)


@given(seed=seeds)
def test_procrustes_never_reflects(device, seed):
    points = tensor(np.random.default_rng(seed).normal(size=(8, 3)), device)
    assert torch.linalg.det(procrustes(points, -points).rotation) > 0.999


def test_procrustes_ignores_a_point_of_no_weight(device):
    points = tensor(np.random.default_rng(0).normal(size=(6, 3)), device)
    target = points + 1
    target[0] = 99
    assert_close(procrustes(points, target, tensor([0, 1, 1, 1, 1, 1], device))(points), points + 1)


@given(seed=seeds)
def test_frame_from_axes_is_right_handed(device, seed):
    axes = tensor(rotation(seed), device)
    assert_close(frame_from_axes(3 * axes[2], axes[1] + 0.4 * axes[2]), axes, atol=1e-5, rtol=0)


def test_angles(device):
    others = tensor([[1, 1e-5, 0], [1, 1, 0], [-2, 0, 0]], device)
    assert_close(angle_deg(tensor([[1, 0, 0]], device), others), tensor([np.degrees(1e-5), 45, 180], device))


def test_each_mesh_moves_by_its_own_transform(device):
    meshes = [sphere(1, 1), trimesh.creation.box()]
    turns = np.stack([rotation(1), rotation(2)])
    move = Similarity(tensor(turns, device), tensor([2, 3], device), tensor([[1, 0, 0], [0, 5, 0]], device))
    for b, (vertices, faces) in enumerate(move.move(batch(meshes, device)).unpack()):
        assert_close(vertices, move[b](tensor(meshes[b].vertices, device)))
        assert (faces.cpu().numpy() == meshes[b].faces).all()


@given(seed=seeds)
def test_warps_match_scipy(device, seed):
    controls, values, points = np.random.default_rng(seed).normal(size=(3, 9, 3))
    at, through, moves = (tensor(each, device) for each in (points, controls, values))
    spline = RBFInterpolator(controls, values, kernel="linear", degree=1)(points)
    assert_close(spline_weights(at, through) @ moves, tensor(spline, device), atol=1e-3, rtol=1e-3)
    gaussian = RBFInterpolator(controls, values, kernel="gaussian", epsilon=0.5**0.5, degree=-1, smoothing=0.1)(points)
    assert_close(gaussian_weights(at, through, 1.0, 0.1) @ moves, tensor(gaussian, device), atol=1e-3, rtol=1e-3)
