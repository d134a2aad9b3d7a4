"""Measures, plane and ranker on shapes whose answers are known."""

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from shapes import batch, seeds, tensor

from facenet3d.core import anatomy
from facenet3d.geometry.closest import Surface
from facenet3d.geometry.mesh import vertex_normals
from facenet3d.geometry.transforms import Similarity, angle_deg, rotation_from_vector
from facenet3d.simulation.range_image import grid_faces
from facenet3d.stages.landmarks.apex import apex_x
from facenet3d.stages.measures.asymmetry import GridAsymmetry
from facenet3d.stages.measures.catalogue import MEASURES, Face
from facenet3d.stages.measures.grid import AXIS_Z
from facenet3d.stages.measures.lip_gap import lip_gap
from facenet3d.stages.midplane.refinement import MirrorPoints, refine_by_mirroring

STILL = Similarity(torch.eye(3)[None], torch.ones(1), torch.zeros(1, 3))


def points(**placed):
    table = torch.zeros(1, len(anatomy.POINTS), 3)
    for name, point in placed.items():
        table[0, anatomy.index(name)] = tensor(point)
    return table


AREA = points(
    se=(0, 0.2, 0), sto=(0, -0.45, 0), ac_r=(-0.2, 0, 0), ac_l=(0.2, 0, 0), ch_r=(-0.25, -0.5, 0), ch_l=(0.25, -0.5, 0)
)


def cylinder(radius, columns=200):
    """A sheet about the grid's axis; `radius` is a function of azimuth and height."""
    azimuth, y = np.meshgrid(np.linspace(-0.5, 0.5, columns), np.linspace(0.5, -0.8, 150))
    r = radius(azimuth, y)
    vertices = np.stack([r * np.sin(azimuth), y, r * np.cos(azimuth) + AXIS_Z], -1).reshape(-1, 3)
    return trimesh.Trimesh(vertices, grid_faces(*y.shape), process=False)


def asymmetry(mesh):
    return GridAsymmetry()(Surface(batch([mesh]), 40_000), STILL, AREA)


def test_a_symmetric_sheet_has_no_asymmetry():
    found = asymmetry(cylinder(lambda a, y: 1 + 0.1 * np.exp(-30 * (a**2 + y**2))))
    assert found.pd < 1e-4 and found.rd < 1e-3 and found.ad_deg < 0.5


@pytest.mark.parametrize("columns", [30, 300])
def test_a_spiral_has_the_analytic_pd_rd_and_ad_at_any_resolution(columns):
    slope, half_angle = 0.1, 1.1 * np.arctan(0.2)
    found = asymmetry(cylinder(lambda a, y: 1 + slope * a, columns))
    assert float(found.rd) == pytest.approx(slope * half_angle, rel=0.02)
    assert float(found.pd) == pytest.approx(slope * half_angle, rel=0.02)
    assert float(found.ad_deg) == pytest.approx(2 * np.degrees(np.arctan(slope)), rel=0.02)


def test_a_bump_and_a_ridge_show_in_their_own_patches():
    def radius(a, y):
        return (
            1
            + 0.02 * np.exp(-((a - 0.11) ** 2 + (y - 0.025) ** 2) / 0.003)
            + (0.03 - np.abs(a - 0.11)).clip(0) * (y < -0.3)
        )

    rd, _, cd, ed = asymmetry(cylinder(radius)).grid[0]
    assert divmod(int(rd[:5].argmax()), 10) == divmod(int(cd[:5].argmax()), 10) == (2, 4)
    assert ed[8:, 4].min() > 0.3 and ed[:6].max() == 0


def test_empty_patches_are_masked_and_not_read_as_zero():
    sheet = cylinder(lambda a, y: 1 + 0.1 * a)
    whole = asymmetry(sheet)
    sheet.update_faces((sheet.triangles_center[:, 0] < 0) | (sheet.triangles_center[:, 1] < -0.1))
    holed = asymmetry(sheet)
    assert holed.grid[0, 0, :4, 1:].isnan().all() and float(holed.rd) == pytest.approx(float(whole.rd), rel=0.1)


def test_signs_and_values_in_a_left_cleft():
    placed = points(
        n=(0, 20, 0), prn=(-3, 0, 10), sn=(-3, 0, 0), c=(-1, 0, 2), ac_l=(7, 0, -10), ac_r=(-13, 0, 0),
        nm_l=(1, 0, 0), nl_l=(9, 0, 0), nm_r=(-5, 0, 0), nl_r=(-9, 0, 0), sbal_l=(7, 0, 0), nt_l=(4, 0, 3),
        cph_l=(1, -8, 0), cpl_l=(7, -8, 0), cph_r=(-6, -8, 0), cpl_r=(-7, -8, 0), ch_r=(-15, -9, 0), ch_l=(15, -9, 0),
    )  # fmt: skip
    expected = {
        "dp_mm": -3, "alpha_deg": 45, "beta_deg": np.degrees(np.arctan(3 / 20)), "columellar_angle_deg": 45,
        "nostril_width_ratio": 2, "nostril_height_l_mm": 3, "lateral_lip_height_l_mm": 8, "cleft_width_mm": 6,
        "cleft_width_ratio": 0.2, "ch_ch_mm": 30, "sn_prn_mm": 10,
    }  # fmt: skip
    left = Face(placed, torch.tensor([[False, True]]), None)
    right = Face(placed[:, anatomy.MIRRORED] * tensor([-1, 1, 1]), torch.tensor([[True, False]]), None)
    assert {name: float(MEASURES[name].of(left)) for name in expected} == pytest.approx(expected, abs=1e-4)
    mirrored = {"dp_mm": 3, "alpha_deg": -45, "nostril_width_ratio": 2, "cleft_width_mm": 6}
    assert {name: float(MEASURES[name].of(right)) for name in mirrored} == pytest.approx(mirrored, abs=1e-4)


@given(shift=st.floats(-0.04, 0.04))
def test_the_apex_follows_the_tip_wherever_the_guess_was(shift):
    nose = cylinder(lambda a, y: 1 + 0.2 * np.exp(-25 * (a**2 + y**2)))
    nose.vertices[:, 0] += shift
    assert float(apex_x(batch([nose]), tensor([[0, 0, 0.2]]), torch.ones(1), 0.003)) == pytest.approx(shift, abs=0.002)


@pytest.mark.parametrize("turn", [(0, 0.04, -0.03), (0, -0.02, 0.05)])
def test_the_mirror_plane_is_found_despite_a_lump(turn):
    sheet = cylinder(
        lambda a, y: 1 - a**2 + 0.05 * np.cos(12 * a) * np.cos(9 * y) + 0.1 * (np.hypot(a - 0.3, y) < 0.06)
    )
    pose = Similarity(rotation_from_vector(tensor([turn])), torch.ones(1), tensor([[0.02, 0, 0]]))
    meshes = pose.move(batch([sheet]))
    some, normals = meshes.vertices[None, ::13], vertex_normals(meshes.vertices, meshes.faces)[None, ::13]
    pair = pose(tensor([[[0.3, 0, 0], [-0.3, 0, 0]]]))
    skin, landmarks = (
        MirrorPoints(some, normals, torch.ones(some.shape[:2])),
        MirrorPoints(pair, pair.flip(1), torch.ones(1, 2)),
    )
    plane = refine_by_mirroring(Surface(meshes, 40_000), skin, landmarks, (0.08, 0.05, 0.03, 0.02, 0.02))
    assert angle_deg(plane.normal, pose.rotation[..., 0]) < 0.1
    assert plane.face_frame()(pose(tensor([[[0, 0, 0]]])))[..., 0].abs() < 0.001


@given(seed=seeds)
def test_more_of_any_feature_never_lowers_severity(pipeline, seed):
    ranker, rng = pipeline.stages.ranker, np.random.default_rng(seed)
    features = ranker.typical * tensor(rng.exponential(rng.choice([0.01, 1, 100]), len(ranker.typical)))
    with torch.no_grad():
        before, after = ranker.severity(features), ranker.severity(features + ranker.typical * torch.eye(len(features)))
    assert (after >= before - 1e-3).all() and after.max() > before and before > 0 and after.max() < 100


def test_a_spike_in_one_patch_hardly_moves_severity(pipeline):
    ranker = pipeline.stages.ranker
    spikes = 10 * ranker.typical[:400].view(4, 100).mean(1).repeat_interleave(100)
    with torch.no_grad():
        spiked = ranker.severity(ranker.typical + spikes[:, None] * torch.eye(400, len(ranker.typical)))
        assert spiked.max() - ranker.severity(ranker.typical) < 3


@pytest.mark.parametrize("open_gap", [False, True])
def test_a_groove_and_an_open_gap_have_the_same_width(open_gap):
    sheet = cylinder(lambda a, y: 1 - 0.1 * ((a > 0.05) & (a < 0.15)), 400)
    if open_gap:
        sheet.update_faces(np.hypot(*(sheet.triangles_center - [0, 0, AXIS_Z])[:, ::2].T) > 0.99)
    lip = points(
        **dict.fromkeys(["sn", "sbal_r", "sbal_l"], (0, -0.2, 0)),
        **dict.fromkeys(["cph_r", "cph_l", "cpl_r", "cpl_l"], (0, -0.4, 0)),
    )
    assert lip_gap(batch([sheet]), lip)[0].tolist() == pytest.approx([0, 0.1], abs=0.012)
