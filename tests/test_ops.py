"""The differentiable operations: their values, and their gradients against finite differences."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given, settings
from shapes import rotation, seeds, sphere

import facenet3d
from facenet3d import ops
from facenet3d.stages.regions import signatures


def packed(*meshes, device="cpu"):
    vertices = [torch.tensor(np.asarray(mesh.vertices), device=device, requires_grad=True) for mesh in meshes]
    return ops.MeshBatch.pack(vertices, [torch.tensor(np.asarray(mesh.faces), device=device) for mesh in meshes])


def lumpy(seed, subdivisions=1):
    ball = sphere(10, subdivisions)
    return trimesh.Trimesh(ball.vertices + np.random.default_rng(seed).normal(0, 0.4, ball.vertices.shape), ball.faces)


def test_a_ball_has_its_radius_as_curvature_and_is_all_peak(device):
    balls = packed(sphere(20, 3), sphere(8, 2), device=device)
    found, radius = ops.curvature(balls), torch.tensor([20.0, 8.0], device=device).double()[balls.vertex_owner]
    torch.testing.assert_close((found.mean, found.gaussian), (-1 / radius, radius**-2), rtol=0.12, atol=0)
    histograms = ops.soft_histograms(balls)
    assert (histograms.sum(-1) - 1).abs().max() < 1e-9 and histograms[:, :, 0, -1].min() > 0.7
    large, small = (histograms[balls.vertex_owner == k, :, 1].mean((0, 1)).argmax() for k in (0, 1))
    assert large < small
    torch.testing.assert_close(
        histograms[balls.vertex_owner == 1], ops.soft_histograms(packed(sphere(8, 2), device=device))
    )


@settings(max_examples=10)
@given(seed=seeds)
def test_closest_points_are_those_of_a_search_of_every_triangle(device, seed):
    meshes, queries = (lumpy(seed, 2), lumpy(seed + 1)), np.random.default_rng(seed).normal(0, 7, (2, 30, 3))
    found = ops.closest_points(packed(*meshes, device=device), torch.tensor(queries, device=device))
    expected = [trimesh.proximity.closest_point_naive(*each)[1] for each in zip(meshes, queries, strict=True)]
    np.testing.assert_allclose(found.distances.detach().cpu(), expected, atol=0.05)
    assert np.isclose(found.distances.detach().cpu(), expected, atol=1e-9).mean() > 0.9


@pytest.mark.parametrize(
    "operation",
    [
        lambda meshes: tuple(vars(ops.curvature(meshes)).values()),
        lambda meshes: ops.soft_histograms(meshes, (8.0, 15.0), 4),
        lambda meshes: ops.closest_points(meshes, torch.linspace(-9, 11, 24).double().view(2, 4, 3)).distances,
    ],
    ids=["curvature", "histograms", "closest"],
)
def test_gradcheck(operation):
    meshes = packed(lumpy(0), lumpy(1, 0))
    vertices = meshes.vertices.detach().requires_grad_()
    assert torch.autograd.gradcheck(lambda moved: operation(meshes.with_vertices(moved)), vertices, fast_mode=True)


def test_a_flat_mesh_with_a_triangle_of_no_area_has_finite_gradients():
    box = trimesh.creation.box((20, 20, 20)).subdivide().subdivide()
    meshes = packed(SimpleNamespace(vertices=box.vertices, faces=np.vstack([box.faces, [0, 0, 1]])))
    on_surface = ops.closest_points(meshes, meshes.vertices.detach()[None]).distances
    loss = ops.soft_histograms(meshes).square().sum() + on_surface.sum()
    assert torch.autograd.grad(loss, meshes.vertices)[0].isfinite().all()


def test_the_thesiss_hard_histograms_take_vertices_that_want_gradients():
    ball = packed(sphere(20, 3))
    assert signatures.histograms(signatures.PointSample.of(ball.with_vertices(ball.vertices.float()))).isfinite().all()


@pytest.fixture(scope="module")
def face(results):
    """The left cleft's crop in a pose and unit of its own, with its landmarks and plane."""
    result, turn = results["left_cleft"], rotation(3)

    def moved(points):
        return points @ turn.T / 10 + 5

    crop = SimpleNamespace(vertices=moved(result.surfaces.face.vertices), faces=result.surfaces.face.faces)
    landmarks = {name: moved(point) for name, point in result.face_landmarks.items()}
    return SimpleNamespace(crop=crop, landmarks=landmarks, plane=(turn[:, 0], turn[:, 0].sum() * 5), moved=moved)


def test_they_give_the_pipelines_values_in_any_pose_and_unit(face, results, device):
    result, meshes = results["left_cleft"], packed(face.crop, device=device)
    meshes = meshes.with_vertices(meshes.vertices.detach().float())
    found = ops.asymmetry(meshes, face.landmarks, face.plane)
    expected = [result.measures[name] for name in ("pd_mm", "rd_mm", "ad_deg")]
    assert [10 * found.pd.item(), 10 * found.rd.item(), found.ad_deg.item()] == pytest.approx(expected, rel=0.04)
    assert np.nanmean(np.abs(10 * found.grid[0, 0].cpu().numpy() - result.grid["rd_mm"])) < 0.15
    plane = ops.midplane(meshes, face.landmarks)
    assert plane.normal[0].cpu().numpy() @ face.plane[0] > np.cos(np.radians(0.5))
    assert ops.asymmetry(meshes, face.landmarks, plane).pd.item() == pytest.approx(found.pd.item(), abs=0.01)
    registered = ops.register(meshes, face.landmarks).vertices[0].cpu().numpy()
    assert 10 * np.linalg.norm(registered - face.moved(result.surfaces.registered.vertices), axis=1).mean() < 0.8


def test_the_mirror_plane_of_a_turned_face_is_its_midplane(results):
    crop, turn = results["control"].surfaces.face, trimesh.transformations.euler_matrix(0.2, 0.25, 0.1)[:3, :3]
    plane = ops.mirror_plane(packed(SimpleNamespace(vertices=crop.vertices @ turn.T + 30, faces=crop.faces)))
    assert plane.normal[0].detach().numpy() @ turn[:, 0] > np.cos(np.radians(2))
    assert plane.offset.item() == pytest.approx(plane.normal.sum().item() * 30, abs=1)


def _of_asymmetry(meshes, face):
    found = ops.asymmetry(meshes, face.landmarks, face.plane)
    return [found.pd, found.rd, found.ad_deg, *found.grid[:, :3].nanmean((2, 3))[0]]


@pytest.mark.parametrize(
    "operation",
    [
        _of_asymmetry,
        lambda meshes, face: [ops.register(meshes, face.landmarks).vertices.square().mean()],
        lambda meshes, face: [(plane := ops.midplane(meshes, face.landmarks)).normal[0, 1], plane.offset],
        lambda meshes, face: [ops.mirror_plane(meshes, 3).offset],
    ],
    ids=["asymmetry", "register", "midplane", "mirror"],
)
def test_gradients_on_a_face_are_the_finite_differences(face, operation):
    meshes, step = packed(face.crop), 1e-8
    direction = torch.randn(meshes.vertices.shape, generator=torch.Generator().manual_seed(0)).double()
    with torch.no_grad():
        before, after = (operation(meshes.with_vertices(meshes.vertices + k * step * direction), face) for k in (-1, 1))
    for value, low, high in zip(operation(meshes, face), before, after, strict=True):
        (gradient,) = torch.autograd.grad(value.sum(), meshes.vertices, retain_graph=True)
        slope = (high - low).item() / (2 * step)
        assert abs(slope) > 1e-4 and (gradient * direction).sum().item() == pytest.approx(slope, rel=0.01)


def test_a_batch_gives_each_face_its_own_values_and_takes_a_meshes(results):
    pair = [results[name] for name in ("control", "bilateral_cleft")]
    meshes = packed(*(each.surfaces.face for each in pair))
    vertices, faces = zip(*meshes.unpack(), strict=True)
    like_meshes = SimpleNamespace(verts_list=lambda: vertices, faces_list=lambda: faces)
    landmarks = {name: np.stack([each.face_landmarks[name] for each in pair]) for name in pair[0].face_landmarks}
    both = ops.asymmetry(like_meshes, landmarks, ([2, 0, 0], 0)).pd
    alone = ops.asymmetry(packed(pair[1].surfaces.face), pair[1].face_landmarks, ([1, 0, 0], 0)).pd
    assert both[1].item() == pytest.approx(alone.item(), abs=1e-6) and both[0] != both[1] and both.requires_grad


def test_what_would_give_a_wrong_answer_is_refused(face):
    with pytest.raises(ValueError, match="face inward"):
        ops.register(
            packed(SimpleNamespace(vertices=face.crop.vertices, faces=face.crop.faces[:, [0, 2, 1]])), face.landmarks
        )
    with pytest.raises(ValueError, match="lack sto"):
        ops.asymmetry(packed(face.crop), face.landmarks | {"sto": None})
    with pytest.raises(TypeError, match=r"MeshBatch\.pack"):
        ops.curvature(sphere())


def test_analyze_takes_tensors(infants, results):
    scan = infants["control"][0]
    vertices, faces = torch.tensor(scan.vertices, requires_grad=True), torch.tensor(scan.faces).int()
    assert facenet3d.analyze(vertices, faces).measures == results["control"].measures
    with pytest.raises(TypeError, match="whole numbers"):
        facenet3d.analyze(faces, vertices)


def test_results_go_in_as_lists_and_those_of_another_frame_are_refused(results):
    pair = results["left_cleft"], results["bilateral_cleft"]
    crops = ops.MeshBatch.pack(*zip(*((r.surfaces.face.vertices, r.surfaces.face.faces) for r in pair), strict=True))
    landmarks, upright = [r.face_landmarks for r in pair], ([1, 0, 0], 0)
    found = ops.asymmetry(crops, landmarks, [upright, upright])
    np.testing.assert_allclose(found.pd, [r.measures["pd_mm"] for r in pair], atol=0.1)
    with pytest.raises(ValueError, match="face_landmarks"):
        ops.asymmetry(crops, [r.landmarks for r in pair], upright)
    with pytest.raises(ValueError, match="far from the face"):
        ops.asymmetry(crops, landmarks, [r.plane for r in pair])


def test_faces_of_another_mesh_are_refused():
    small, large = lumpy(0, 0), lumpy(0)
    with pytest.raises(ValueError, match="two lists"):
        ops.MeshBatch.pack([small.vertices, large.vertices], [small.faces])
    with pytest.raises(ValueError, match="its mesh lacks"):
        ops.curvature(ops.MeshBatch.pack([small.vertices, large.vertices], [large.faces, small.faces]))


def test_a_point_over_an_edge_keeps_its_triangle_when_the_vertices_move_a_little():
    meshes = packed(lumpy(0, 2))
    queries = torch.tensor(3 * lumpy(1, 2).vertices)[None]
    moved = meshes.with_vertices(meshes.vertices + 1e-10 * torch.tensor(lumpy(2, 2).vertices))
    assert torch.equal(*(ops.closest_points(each, queries).faces for each in (meshes, moved)))
