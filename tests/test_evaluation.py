import json
from dataclasses import replace

import numpy as np
import pytest
from shapes import rows, sphere

from facenet3d.cli import main
from facenet3d.evaluation.agreement import intraclass_correlation
from facenet3d.evaluation.cases import Case
from facenet3d.evaluation.scores import folds, score
from facenet3d.result import Mesh


def evaluate(tmp_path, *overrides):
    assert main(["evaluate", *overrides, f"out={tmp_path}", "device=cpu"]) == 0
    return json.loads((tmp_path / "figures.json").read_text())["figures"]


def test_smoke(tmp_path):
    figures = evaluate(tmp_path, "experiment=smoke")
    assert (
        figures["scans"] == 6 and figures["found"] == 1 and figures["landmark_mm"] < 1.2 and figures["plane_deg"] < 1.5
    )


def test_scores_notice_wrong_results(pipeline, infants, results):
    result, case = results["right_cleft"], Case("", *infants["right_cleft"])
    moved = replace(result, landmarks={name: None if p is None else p + 4 for name, p in result.landmarks.items()})
    whole = Mesh(result.in_face_frame(case.scan.vertices), case.scan.faces)
    row = score(
        replace(moved, surfaces=replace(result.surfaces, face=whole), cleft_side="left"), case, pipeline.bundle.ranker
    )
    assert (
        row["wrong_and_ok"]
        and not (row["found"] or row["side_right"] or row["crop_clean"])
        and row["inside_uncertainty"] == 0
    )
    half = Mesh(result.surfaces.face.vertices, result.surfaces.face.faces[::2])
    assert not score(replace(result, surfaces=replace(result.surfaces, face=half)), case, pipeline.bundle.ranker)[
        "crop_whole"
    ]


def test_a_flipped_triangle_is_a_fold():
    ball = sphere(1, 3)
    vertices, (a, b, c) = np.array(ball.vertices), ball.faces[0]
    assert folds(Mesh(vertices, np.array(ball.faces))) == 0
    vertices[a] += 1.4 * ((vertices[b] + vertices[c]) / 2 - vertices[a])
    assert folds(Mesh(vertices, np.array(ball.faces))) > 0


def test_icc_of_shrout_and_fleiss_1979():
    ratings = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])
    assert intraclass_correlation(ratings) == pytest.approx((0.29, 0.019, 0.76), abs=0.005)


def test_a_site_gets_icc_and_plots_from_a_labelled_folder(infant_folder, tmp_path):
    figures = evaluate(tmp_path, "experiment=site", f"folder={infant_folder}")
    assert figures["icc:dp_mm"] > 0.95 and figures["severity_spearman"] > 0.75 and figures["crop_whole"] == 1
    table = rows(tmp_path / "agreement.csv")
    assert len(table) > 40 and all((tmp_path / "bland_altman" / f"{row['measure']}.png").exists() for row in table)


def test_clefts_by_the_second_mechanism_are_measured(tmp_path):
    figures = evaluate(tmp_path, "experiment=carved_clefts", "split=validation", "scans=3", "clefts_per_scan=2")
    assert figures["scans"] >= 4 and figures["landmark_mm"] < 1.5 and figures["type_right"] > 0.6


def test_no_damaged_input_is_wrong_and_ok(tmp_path):
    figures = evaluate(tmp_path, "experiment=damaged", "split=validation", "scans=22")
    assert figures["scans"] == 22 and figures["wrong_and_ok"] == 0 and figures["ok"] < 0.5


def test_an_experiment_that_lacks_a_setting_says_so(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        evaluate(tmp_path, "experiment=site")
    assert "folder=" in capsys.readouterr().err
