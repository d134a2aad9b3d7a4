"""The Python API, on simulated infants that training never saw."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import trimesh
from shapes import mean_distance, rotation, sphere

import facenet3d
from facenet3d import Pipeline, UsageError
from facenet3d.core import anatomy
from facenet3d.data.cases import Case, fine_crop
from facenet3d.evaluation.scores import score
from facenet3d.formats.scans import scan_from_arrays
from facenet3d.models.bundle import SHIPPED
from facenet3d.simulation.clefts import Cleft
from facenet3d.simulation.scans import simulate_scan
from facenet3d.simulation.subjects import Subject, generator


@pytest.mark.parametrize("name", ["control", "left_cleft", "right_cleft", "bilateral_cleft"])
def test_every_stage_is_right_on_an_infant(pipeline, infants, results, name):
    row = score(results[name], Case(name, *infants[name]), pipeline.stages.ranker)
    assert row["status"] == "ok" and row["type_right"] and row["cleft_side"] == row["true_side"]
    assert row["landmark_mm"] < 1 and row["plane_deg"] < 1.5 and row["inside_uncertainty"] > 0.6
    assert row["surface_mm"] < 0.15 and row["correspondence_mm"] < 2 and row["unfolded"]
    assert row["crop_whole"] and row["crop_clean"]


def test_clefts_have_the_contracts_signs_and_a_bilateral_one_is_not_mild(results):
    left, right = results["left_cleft"].measures, results["right_cleft"].measures
    assert left["dp_mm"] < -1 < 1 < right["dp_mm"] and left["columellar_angle_deg"] > 0 > right["columellar_angle_deg"]
    assert results["control"].measures["cleft_width_mm"] == 0 and left["cleft_width_mm"] > 4
    severity = {name: result.severity for name, result in results.items()}
    assert severity["control"] < severity["right_cleft"] < min(severity["left_cleft"], severity["bilateral_cleft"])


def test_plane_and_face_frame_agree_with_the_landmarks(results):
    result = results["left_cleft"]
    (normal, d), at = result.plane, result.face_landmarks
    assert normal @ result.landmarks["prn"] - d == pytest.approx(result.measures["dp_mm"], abs=1e-3)
    assert at["prn"][0] == pytest.approx(result.measures["dp_mm"], abs=1e-3)
    assert at["ex_l"][0] > 0 > at["ex_r"][0] and at["n"][1] > at["sl"][1] and at["prn"][2] > at["ex_l"][2]
    assert np.linalg.det(result.face_from_scan) == pytest.approx(1)
    assert all(
        low <= (result.measures | {"severity": result.severity})[n] <= high
        for n, (low, high) in result.intervals.items()
    )


@pytest.mark.parametrize(("mm_per_unit", "shift", "flipped"), [(1, 1e6, 0), (1000, 0, 1), (10, 0, 0.5)])
def test_pose_unit_and_winding_do_not_matter(infants, results, mm_per_unit, shift, flipped):
    scan, turn = infants["left_cleft"][0], rotation(mm_per_unit)
    flip = np.random.default_rng(0).random((len(scan.faces), 1)) < flipped
    mesh = trimesh.Trimesh(
        scan.vertices @ turn / mm_per_unit + shift, np.where(flip, scan.faces[:, ::-1], scan.faces), process=False
    )
    result, plain = facenet3d.analyze(mesh), results["left_cleft"]
    back = {name: (p - shift) * mm_per_unit @ turn.T for name, p in result.landmarks.items() if p is not None}
    assert result.status == "ok" and result.mm_per_unit == mm_per_unit and mean_distance(back, plain.landmarks) < 0.1
    assert result.measures["pd_mm"] == pytest.approx(plain.measures["pd_mm"], abs=0.1)
    assert result.repairs.get("share_turned_outward", 0) == pytest.approx(flipped, abs=0.05)


def test_a_mirrored_scan_has_its_cleft_on_the_other_side(pipeline, infants, results):
    scan, plain = infants["left_cleft"][0], results["left_cleft"]
    (result,) = pipeline([scan_from_arrays(scan.vertices * [-1, 1, 1], scan.faces)])
    assert result.cleft_side == "right" and result.severity == pytest.approx(plain.severity, abs=3)
    assert result.measures["dp_mm"] == pytest.approx(-plain.measures["dp_mm"], abs=0.15)


def test_a_far_wall_does_not_hide_the_face(pipeline, infants, results):
    scan, wall = infants["control"][0], trimesh.creation.box((900, 900, 5))
    wall.apply_translation([0, 0, 3000])
    (result,) = pipeline([trimesh.Trimesh(scan.vertices, scan.faces, process=False) + wall])
    assert result.status == "ok" and mean_distance(result.landmarks, results["control"].landmarks) < 0.15


def test_a_batch_with_bad_scans_gives_each_good_scan_its_own_result(infants, results, tmp_path):
    scans = [infants["control"][0], sphere(80), tmp_path / "absent.obj", infants["left_cleft"][0]]
    batch = Pipeline.load(device="cpu", batch_size=4)(scans)
    assert [each.status for each in batch] == ["ok", "failed", "failed", "ok"]
    assert "no face" in batch[1].reason and "no such file" in batch[2].reason and batch[1].measures["dp_mm"] is None
    for result, alone in zip(batch[::3], (results["control"], results["left_cleft"]), strict=True):
        assert mean_distance(result.landmarks, alone.landmarks) < 0.02
        assert result.severity == pytest.approx(alone.severity, abs=0.5)


@pytest.mark.parametrize(
    ("scale", "units", "status", "words", "mm_per_unit"),
    [
        (1 / 25.4, "auto", "review", "inches", 25.4),
        (1 / 25.4, "in", "ok", "", 25.4),
        (1 / 3, "auto", "review", "units=", None),
        (1 / 3, 3, "ok", "", 3),
        (1, "cm", "review", "not a human size", 10),
    ],
)
def test_units(infants, scale, units, status, words, mm_per_unit):
    scan = infants["control"][0]
    result = facenet3d.analyze(scan_from_arrays(scan.vertices * scale, scan.faces), units=units)
    assert (result.status, result.mm_per_unit) == (status, mm_per_unit) and words in result.reason
    assert (result.measures["pd_mm"] is None) == (mm_per_unit is None) and result.landmarks["prn"] is not None


def without(scan, keep):
    return scan_from_arrays(scan.vertices, scan.faces[keep[scan.faces].all(1)])


@pytest.mark.parametrize(
    ("near", "radius_mm", "words"), [("prn", 12, "nose is missing"), ("gn", 20, "chin"), ("ls", 12, "hole")]
)
def test_a_missing_part_is_for_review(pipeline, infants, near, radius_mm, words):
    scan, truth = infants["control"]
    (result,) = pipeline([without(scan, np.linalg.norm(scan.vertices - truth.landmarks[near], axis=1) > radius_mm)])
    assert result.status == "review" and words in result.reason and result.states[near] != "measured"


@pytest.mark.parametrize("name", ["control", "right_cleft"])
@pytest.mark.parametrize(("width_mm", "height"), [(1.2, 1), (2.5, 0.7), (4, 0.7)])
def test_an_open_slit_in_the_lip_is_a_cleft_or_for_review(pipeline, results, name, width_mm, height):
    crop, at = fine_crop(results[name]), results[name].face_landmarks
    x, y, z = (crop.vertices - [at["cph_l"][0] + 0.5, at["sto"][1], at["sn"][2]]).T
    slit = (x > 0) & (x < width_mm) & (y > -0.5) & (y < height * (at["sbal_l"] - at["sto"])[1]) & (z > -12)
    (result,) = pipeline([without(scan_from_arrays(crop.vertices, crop.faces), ~slit)])
    named = result.cleft_type == "bilateral" or result.cleft_side == "left"
    assert named or (result.status == "review" and "cleft" in result.reason)


def test_a_nose_alone_is_not_ok_and_a_face_without_ears_is(pipeline, infants, results):
    scan, truth = infants["control"]
    in_face = results["control"].in_face_frame(scan.vertices)
    nose, mask = pipeline(
        [
            without(scan, np.linalg.norm(scan.vertices - truth.landmarks["prn"], axis=1) < 22),
            without(scan, in_face[:, 2] > -38),
        ]
    )
    assert nose.status != "ok" and mask.status == "ok"
    assert mask.states["t_r"] == "absent" and mask.landmarks["t_r"] is None and mask.measures["t_t_mm"] is None


@pytest.mark.parametrize("mishap", ["pacifier", "tape", "tube"])
def test_an_object_on_the_lip_is_for_review(pipeline, mishap):
    mesh = simulate_scan(generator("user", 0, 1), Subject(0.3, Cleft(), mishap=mishap)).mesh
    (result,) = pipeline([scan_from_arrays(mesh.vertices.numpy(), mesh.faces.numpy())])
    assert result.status == "review" and "lies over" in result.reason


def test_two_faces_are_for_review(pipeline, results):
    one, other = (
        trimesh.Trimesh(r.surfaces.face.vertices, r.surfaces.face.faces)
        for r in (results["control"], results["left_cleft"])
    )
    other.apply_translation([160, 0, 0])
    (result,) = pipeline([one + other])
    assert result.status == "review" and "second face" in result.reason


def test_results_hold_the_contracts_landmarks(results):
    assert len(anatomy.STANDARD) == 25 and tuple(results["control"].landmarks)[:25] == anatomy.STANDARD


@pytest.mark.parametrize(
    "wrong", [{"units": "feet"}, {"devise": "cpu"}, {"device": "cuda:99"}, {"midplane": "x"}, {"model": "/no where"}]
)
def test_a_wrong_setting_raises(wrong):
    with pytest.raises(UsageError):
        Pipeline.load(**wrong)


@pytest.mark.parametrize("wrong", ["scan.obj", [42]])
def test_a_wrong_argument_raises(pipeline, wrong):
    with pytest.raises(TypeError):
        pipeline(wrong)


def test_a_bundle_loads_from_any_folder_name_but_not_from_a_newer_format(pipeline, tmp_path):
    folder = shutil.copytree(SHIPPED, tmp_path / "a b,c=[é]")
    assert Pipeline.load(model=folder).bundle.version == pipeline.bundle.version
    (folder / "bundle.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UsageError, match="version 99"):
        Pipeline.load(model=folder)


def test_analysis_imports_nothing_heavy(infant_folder):
    code = "import sys, facenet3d; assert facenet3d.analyze(sys.argv[1]).status == 'ok'; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, infant_folder / "control.ply"], text=True).split()
    assert not {"lightning", "wandb", "anny", "matplotlib", "torch._dynamo"} & set(loaded)


def test_the_callers_torch_settings_change_nothing(infants, results):
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            (result,) = Pipeline.load(device="cpu")([infants["control"][0]])
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert mean_distance(result.landmarks, results["control"].landmarks) < 1e-6


def test_a_mesh_without_area_has_no_face(pipeline, infants):
    scan = infants["control"][0]
    assert "no face" in pipeline([scan_from_arrays(scan.vertices * [1, 0, 0], scan.faces)])[0].reason
