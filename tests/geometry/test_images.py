import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from scipy import ndimage
from shapes import batch, rotation, seeds, sphere, tensor
from torch.testing import assert_close

from facenet3d.geometry import rendering
from facenet3d.geometry.closest import closest_barycentric
from facenet3d.geometry.filters import close_pits, gaussian_blur, relax
from facenet3d.geometry.rendering import BACKGROUND, look_up, pixel_centres, rasterize, splat


@pytest.mark.parametrize("chunk", [10**6, 500])
def test_spheres_have_their_analytic_depth_whatever_the_winding(device, chunk, monkeypatch):
    monkeypatch.setattr(rendering, "_PAIRS_PER_CHUNK", {device.type: chunk})
    inward = sphere(0.5)
    inward.invert()
    depth = rasterize(batch([sphere(0.9, 5), inward], device), 64).depth
    squares = pixel_centres(64, device).square().sum(-1)
    for image, radius in zip(depth, (0.9, 0.5), strict=True):
        inside = squares < (0.95 * radius) ** 2
        assert_close(image[inside], (radius**2 - squares[inside]).sqrt(), atol=0.003, rtol=0)
        assert (image[squares > radius**2] == BACKGROUND).all()


@given(seed=seeds)
def test_each_pixel_shows_the_point_under_it(device, seed):
    box = trimesh.creation.box((3, 1, 0.5))
    meshes = batch([trimesh.Trimesh(box.vertices @ rotation(seed), box.faces)], device)
    raster = rasterize(meshes, 32)
    hit = raster.faces[0] >= 0
    points, corners = (
        torch.cat([pixel_centres(32, device), raster.depth[0, ..., None]], -1)[hit],
        meshes.corners()[raster.faces[0][hit]],
    )
    assert_close((closest_barycentric(points, corners)[:, None] @ corners)[:, 0], points, atol=0.005, rtol=0)


def test_the_near_plane_cuts_and_an_empty_view_is_background(device):
    meshes = batch([sphere(0.5)], device)
    assert rasterize(meshes, 33, near=0).depth[0, 16, 16].item() == pytest.approx(-0.5, abs=0.002)
    assert (rasterize(meshes.with_vertices(meshes.vertices + 5), 8).faces == -1).all()


def test_splat_keeps_the_nearest_point_with_y_up(device):
    points = tensor([[[0.9, 0.9, 0.1], [0.9, 0.9, 0.3], [-0.9, -0.9, -0.2], [3, 0, 0.9]]], device)
    image = splat(points, 4)
    assert image[0, 0, 3] == 0.3 and image[0, 3, 0] == -0.2 and (image > BACKGROUND).sum() == 2
    assert_close(look_up(image, points[0, :3], torch.zeros(3, device=device).long()), tensor([0.3, 0.3, -0.2], device))


@given(seed=seeds)
def test_filters_match_scipy(device, seed):
    image, middle = np.random.default_rng(seed).normal(size=(30, 30)), np.s_[8:-8, 8:-8]
    blurred, closed = ndimage.gaussian_filter(image, 1.5), ndimage.grey_closing(image, 5)
    assert_close(gaussian_blur(tensor(image, device), 1.5)[middle], tensor(blurred[middle], device), atol=1e-3, rtol=0)
    assert_close(close_pits(tensor(image, device), 2)[middle], tensor(closed[middle], device))


def test_relaxing_matches_trimesh(device):
    ball = sphere(1, 2)
    relaxed = relax(tensor(ball.vertices, device), torch.tensor(ball.edges_unique, device=device), 3)
    trimesh.smoothing.filter_laplacian(ball, 0.5, 3, volume_constraint=False)
    assert_close(relaxed, tensor(ball.vertices, device))
