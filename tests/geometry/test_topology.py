import numpy as np
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_array, csgraph
from shapes import batch, seeds, sphere

from facenet3d.geometry.topology import connected_components, merge_vertices, orient, unique_edges
from facenet3d.simulation.range_image import grid_faces


@given(seed=seeds, links=st.integers(0, 400))
def test_components_match_scipy(device, seed, links):
    first, second = np.random.default_rng(seed).integers(300, size=(2, links))
    labels = csgraph.connected_components(coo_array((np.ones(links), (first, second)), (300, 300)), directed=False)[1]
    lowest = np.unique(labels, return_index=True)[1][labels]
    found = connected_components(torch.tensor(first, device=device), torch.tensor(second, device=device), 300)
    assert (found.cpu().numpy() == lowest).all()


def test_a_long_chain_is_one_component(device):
    nodes = torch.arange(50_000, device=device)
    assert not connected_components(nodes[:-1], nodes[1:], len(nodes)).any()


@given(seed=seeds, share=st.sampled_from([0, 0.01, 0.5, 1]))
def test_winding_is_mended_from_evidence_on_half_of_the_faces(device, seed, share):
    meshes = batch([sphere(1, 2), trimesh.creation.torus(2, 0.5, 12, 8)], device)
    mixed, seen = torch.tensor(
        np.random.default_rng(seed).random((2, len(meshes.faces))) < [[share], [0.5]], device=device
    )
    piece, flip = orient(torch.where(mixed[:, None], meshes.faces.flip(1), meshes.faces), seen * (1.0 - 2 * mixed))
    assert torch.equal(piece.unique(return_inverse=True)[1], meshes.face_owner) and torch.equal(flip, mixed)


def test_a_twist_flips_nothing(device):
    faces = grid_faces(3, 40).to(device)
    ends_joined = torch.where(faces % 40 == 39, 80 - faces // 40 * 40, faces)  # a Möbius strip
    assert not orient(ends_joined, torch.ones(len(faces), device=device))[1].any()


def test_edges_match_trimesh(device):
    edges, face_edges = unique_edges(batch([ball := sphere(1, 2)], device).faces)
    assert set(map(tuple, edges.tolist())) == set(map(tuple, ball.edges_unique.tolist()))
    assert (edges[face_edges[:, 0]].cpu().numpy() == np.sort(ball.faces[:, :2])).all()


def test_collapsing_an_edge_of_a_sphere_takes_two_triangles(device):
    ball = sphere(1, 1)
    group = torch.arange(len(ball.vertices), device=device)
    group[ball.faces[0, 1]] = int(ball.faces[0, 0])
    faces = merge_vertices(batch([ball], device).faces, group).cpu()
    assert len(faces) == len(ball.faces) - 2 and trimesh.Trimesh(ball.vertices, faces).is_watertight


def test_selecting_faces_keeps_each_mesh_apart(device):
    meshes = batch([sphere(1, 2), sphere(2, 1)], device)
    keep = meshes.all_corners(meshes.vertices[:, 0] > 0)
    half, used = meshes.select(keep)
    assert torch.equal(half.corners(), meshes.corners()[keep]) and torch.equal(half.vertices, meshes.vertices[used])
    assert [round(float(vertices.norm(dim=1).mean())) for vertices, _ in half.unpack()] == [1, 2]
