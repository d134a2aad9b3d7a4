import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from scipy.spatial import KDTree
from shapes import batch, seeds, sphere, tensor
from torch.testing import assert_close

from facenet3d.geometry.closest import Surface, closest_barycentric
from facenet3d.geometry.clusters import largest_clusters
from facenet3d.geometry.curvature import curvatures, sharpest_turn_deg
from facenet3d.geometry.mesh import vertex_normals
from facenet3d.geometry.neighbours import neighbour_search, tiled_search
from facenet3d.geometry.sampling import sample_surface


def test_areas_and_normals_of_a_sphere(device):
    meshes = batch([ball := sphere(2)], device)
    assert_close(meshes.areas(), tensor(ball.area_faces, device))
    assert_close(vertex_normals(meshes.vertices, meshes.faces), meshes.vertices / 2, atol=0.01, rtol=0)


def test_samples_go_by_area_and_not_by_triangle(device):
    points = sample_surface(batch([trimesh.creation.box((1, 2, 4))], device), 14_000).points[0]
    on_sides = ((points.abs() - tensor([0.5, 1, 2], device)).abs() < 1e-5).sum(0)
    assert_close(on_sides.float(), tensor([8000, 4000, 2000], device), atol=20, rtol=0)
    assert points.mean(0).abs().max() < 0.01


def test_samples_do_not_depend_on_the_batch(device):
    ball, box = sphere(), trimesh.creation.box((100, 200, 300))
    alone, together = (sample_surface(batch(meshes, device), 5000).points[-1] for meshes in ([ball], [box, ball]))
    assert torch.equal(alone, together)


def test_samples_follow_a_density_and_carry_vertex_values(device):
    meshes = batch([sphere()], device)
    sample = sample_surface(meshes, 2000, meshes.corners()[:, :, 2].amin(1) > 0)
    assert sample.points[..., 2].min() > 0
    assert_close(sample.interpolate(meshes, 2 * meshes.vertices), 2 * sample.points)


@pytest.mark.parametrize("search", [neighbour_search, tiled_search])
@given(seed=seeds)
def test_neighbours_match_a_kd_tree_even_far_from_the_origin(device, search, seed):
    rng = np.random.default_rng(seed)
    points, queries = (tensor(rng.normal(1000, 1, (2, count, 3)), device) for count in (300, 50))
    expected = [KDTree(p).query(q, 4)[1] for p, q in zip(points.cpu(), queries.cpu(), strict=True)]
    assert (search(points)(queries, 4).cpu().numpy() == expected).all()


@given(seed=seeds)
def test_closest_point_on_a_triangle_matches_trimesh(device, seed):
    rng = np.random.default_rng(seed)
    corners, points = rng.normal(size=(200, 3, 3)), rng.normal(size=(200, 3))
    weights = closest_barycentric(*(torch.tensor(each, device=device) for each in (points, corners))).cpu().numpy()
    found = np.einsum("nk,nkc->nc", weights, corners)
    np.testing.assert_allclose(found, trimesh.triangles.closest_point(corners, points), atol=1e-6)


def test_a_triangle_without_area_still_has_a_closest_point(device):
    corners = tensor([[0, 0, 0], [1, 0, 0], [2, 0, 0]], device)
    assert_close(closest_barycentric(tensor([1.5, 1, 0], device), corners) @ corners, tensor([1.5, 0, 0], device))


def test_distances_to_spheres(device):
    directions = torch.nn.functional.normalize(tensor(np.random.default_rng(0).normal(size=(2, 500, 3)), device), dim=2)
    found = Surface(batch([sphere(1, 5), sphere(2, 4)], device), 30_000).closest(1.2 * directions, 4)
    assert_close(found.distances, tensor([[0.2], [0.8]], device).expand(2, 500), atol=0.004, rtol=0)
    assert_close(found.normals, directions, atol=0.08, rtol=0)


def test_gaussian_curvature_of_sphere_and_saddle(device):
    ball = tensor(sphere(2).vertices, device)[None]
    curvature = curvatures(ball, ball / 2, neighbour_search(ball)(ball, 8))[1]
    assert_close(curvature, torch.full_like(curvature, 0.25), atol=1e-3, rtol=0)

    x, y = np.mgrid[-0.02:0.02:9j, -0.02:0.02:9j].reshape(2, -1)
    saddle = tensor([np.stack([x, y, 3 * x * y], 1)], device)
    normals = torch.nn.functional.normalize(tensor([np.stack([-3 * y, -3 * x, 1 + 0 * x], 1)], device), dim=2)
    assert curvatures(saddle, normals, neighbour_search(saddle)(saddle, 9))[1][0, 40].item() == pytest.approx(-9, 0.01)


def test_a_crease_turns_the_normal_by_its_dihedral_angle(device):
    normals = tensor([[[0, 0, 1], [0, 0, 1], [0, 0.5, 0.75**0.5]]], device)
    turn = sharpest_turn_deg(normals, torch.tensor([[[0, 1], [1, 2], [2, 1]]], device=device))
    assert_close(turn, tensor([[0, 30, 30]], device), atol=0.01, rtol=0)


def test_clusters_come_largest_first(device):
    points = np.zeros((1, 30, 3))
    points[0, :, 0] = [*range(5), *range(100, 125)]
    members = largest_clusters(tensor(points, device), tensor([1.5], device), 3)[0]
    assert members.sum(1).tolist() == [25, 5, 0] and members[1, :5].all()


def test_projection_stays_exact_on_a_mesh_finer_than_its_sample(device):
    directions = torch.nn.functional.normalize(tensor(np.random.default_rng(0).normal(size=(1, 500, 3)), device), dim=2)
    surface = Surface(batch([sphere(1, 6)], device), 5000)
    assert surface.closest(directions, 2).distances.mean() > 0.005
    assert (surface.project(directions, 2) - directions).norm(dim=-1).mean() < 0.0005
