"""Real scans, from the folder that FACENET3D_REAL_DATA names."""

import numpy as np
import pytest

from facenet3d.data.labelled_folder import LabelledFolder
from facenet3d.evaluation.invariance import invariance_row
from facenet3d.evaluation.nose_push import push_rows, summarise_pushes
from facenet3d.evaluation.scores import score_cases


@pytest.fixture(scope="module")
def cases(real_data):
    return {case.name: case for case in LabelledFolder(real_data / "scans")}


def test_every_scan_is_found_in_random_poses(pipeline, cases):
    rng = np.random.default_rng(0)
    rows = score_cases(pipeline, (case.turned(rng) for case in cases.values() for _ in range(2)))
    assert all(row["ok"] and row["found"] and row["cleft_type"] == "none" and row["unfolded"] for row in rows)
    assert max(row["surface_mm"] for row in rows) < 0.15
    assert (
        np.mean([row["landmark_mm"] for row in rows if row["scan"] in ("james", "head_triangulated", "humface")]) <= 2.5
    )


def test_a_nose_alone_is_not_ok(pipeline, real_data):
    assert pipeline([real_data / "not-faces/shortnose.ply"])[0].status != "ok"


@pytest.mark.parametrize("name", ["james", "template_xy"])
def test_a_pushed_nose_is_measured_and_leaves_the_plane_alone(pipeline, cases, name):
    figures = summarise_pushes(list(push_rows(pipeline, cases[name], [2, 4, 6])))
    assert figures["least_share_seen"] > 0.9 and figures["largest_plane_shift_mm"] < 0.2
    assert figures["severity_rose"] == figures["side_named_from_4_mm"] == 1


def test_landmarks_stay_put_when_the_mesh_changes_form(pipeline, cases):
    row = invariance_row(pipeline, cases["humface"], np.random.default_rng(0))
    assert max(row[f"{form}_mm"] for form in ("turned", "mirrored", "subdivided", "remeshed")) < 0.15
