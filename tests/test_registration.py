"""ICP, the fit of the modes and Allen's energy, each against a known answer."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from shapes import batch, seeds, sphere, tensor
from torch.nn.functional import normalize, pad

from facenet3d.geometry.closest import Surface
from facenet3d.geometry.mesh import MeshBatch
from facenet3d.geometry.sampling import sample_surface
from facenet3d.geometry.transforms import rotation_from_vector
from facenet3d.stages import AllenRegistration
from facenet3d.stages.registration.allen import descend
from facenet3d.stages.registration.icp import rigid_icp
from facenet3d.stages.registration.modes import fit_modes


@pytest.fixture(scope="module")
def template(pipeline):
    return pipeline.bundle.template


def surface_of(vertices, template):
    return Surface(MeshBatch.pack([vertices], [template.faces]), 30_000)


@settings(max_examples=8)
@given(seed=seeds)
def test_icp_undoes_a_turn_and_a_shift(template, seed):
    rng, surface = np.random.default_rng(seed), surface_of(template.vertices, template)
    points = sample_surface(surface.meshes, 400).points
    moved = points @ rotation_from_vector(tensor(rng.uniform(-0.12, 0.12, 3))) + tensor(rng.uniform(-0.05, 0.05, 3))
    assert (rigid_icp(moved, surface, 15) - points).norm(dim=-1).max() < 1e-3


@settings(max_examples=4)
@given(seed=seeds)
def test_the_mode_fit_finds_a_face_that_the_modes_make(template, seed):
    weights = tensor(np.random.default_rng(seed).normal(size=len(template.modes)))
    vertices, points = (
        mean + torch.tensordot(weights, modes, 1)
        for mean, modes in ((template.vertices, template.modes), (template.points, template.point_modes))
    )
    given = template, surface_of(vertices, template), points[None], torch.full((1, len(points)), 0.01)
    every, few, none = ((fit_modes(*given, count).vertices[0] - vertices).norm(dim=1).mean() for count in (None, 10, 0))
    assert every < none / 3 and every < few < none and none == (template.vertices - vertices).norm(dim=1).mean()


@settings(max_examples=5)
@given(seed=seeds)
def test_the_descent_ends_at_the_minimum_of_allens_energy(template, seed):
    ball, random = batch([sphere(1, 1)]), torch.Generator().manual_seed(seed)
    mesh, count = replace(template, vertices=ball.vertices, faces=ball.faces), len(ball.vertices)
    wanted, normals = 0.1 * torch.randn(count, 3, generator=random), torch.randn(count, 3, generator=random)
    weight, marker, stiffness = torch.rand(count, generator=random), (torch.arange(count) % 7 == 0) * 0.5, 0.4
    normals, homogeneous = normalize(normals, dim=1), pad(ball.vertices, (0, 1), value=1.0)

    def energy(maps):
        """Eq. 4.5, for maps less the identity."""
        shifts = torch.einsum("vi,vij->vj", homogeneous, maps.view(-1, 4, 3))
        data = (weight * ((shifts - wanted) * normals).sum(1).square()).sum()
        smoothness = (maps[mesh.edges[:, 0]] - maps[mesh.edges[:, 1]]).square().sum()
        return data + stiffness * smoothness + (marker * shifts.square().sum(1)).sum()

    start = torch.zeros(count, 12)
    over_stiffness = ((each / (stiffness * mesh.degree))[None, :, None] for each in (weight, marker))
    tensors = start[None], homogeneous.repeat_interleave(3, 1)[None], wanted[None], normals[None], *over_stiffness
    few, many = (descend(*tensors, torch.eye(3).repeat(1, 4), *mesh.neighbour_lists, steps)[0] for steps in (5, 600))
    slope = torch.func.grad(energy)
    assert energy(many) < energy(few) < energy(start) and slope(many).norm() < 1e-3 * slope(start).norm()


def test_allens_steps_follow_a_bump_that_no_mode_makes(template):
    bump = 0.04 * (-(template.vertices[:, :2] - torch.tensor([0.4, -0.2])).square().sum(1) / 0.06**2).exp()
    surface = surface_of(template.vertices + bump[:, None] * torch.tensor([0.5, 0, 0.85]), template)
    given = template, surface, template.points[None], torch.full((1, len(template.points)), 0.01)
    without, with_steps = (
        (found.vertices - found.scan_points)[0, bump > 0.02].norm(dim=1).mean()
        for found in (AllenRegistration(step_factor=factor)(*given) for factor in (0, 1))
    )
    assert with_steps < without / 3
