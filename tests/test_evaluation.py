import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from shapes import rows, sphere

from facenet3d import Annotated
from facenet3d.cli import main
from facenet3d.core import anatomy
from facenet3d.core.result import Mesh
from facenet3d.data.cases import Case
from facenet3d.evaluation.agreement import intraclass_correlation
from facenet3d.evaluation.scores import folds, score
from facenet3d.formats.landmarks.files import read_landmarks
from facenet3d.formats.landmarks.spreadsheets import landmark_table_bytes


def evaluate(tmp_path, *overrides):
    assert main(["evaluate", *overrides, f"out={tmp_path}", "device=cpu", "wandb=disabled"]) == 0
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
        replace(moved, surfaces=replace(result.surfaces, face=whole), cleft_side="left"), case, pipeline.stages.ranker
    )
    assert (
        row["wrong_and_ok"]
        and not (row["found"] or row["side_right"] or row["crop_clean"])
        and row["inside_uncertainty"] == 0
    )
    half = Mesh(result.surfaces.face.vertices, result.surfaces.face.faces[::2])
    assert not score(replace(result, surfaces=replace(result.surfaces, face=half)), case, pipeline.stages.ranker)[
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
    counts = {row["measure"]: row["scans"] for row in table}
    assert (counts["dp_mm"], counts["cleft_width_mm"]) == ("4", "3")


def test_labels_that_are_not_their_scans_are_named_and_left_out(clinic, tmp_path, capsys):
    (folder := tmp_path / "scans").mkdir()
    (folder / "junk.obj").write_text("junk")
    own = {k: read_landmarks(clinic / f"scans/control{k}.landmarks.csv", "LPS") for k in range(5)}
    labels = [
        own[0] | {"se": own[0]["se"] + 500},
        {name: point * [-1, -1, 1] for name, point in own[1].items()},
        own[0],
        {anatomy.POINTS[anatomy.MIRRORED[anatomy.index(name)]]: point for name, point in own[3].items()},
        own[4] | {"ch_r": own[4]["ch_l"], "ch_l": own[4]["ch_r"]},
    ]
    for k, points in enumerate(labels):
        shutil.copy(clinic / f"scans/control{k}.ply", folder)
        (folder / f"control{k}.landmarks.csv").write_bytes(landmark_table_bytes(points))
    for name in ("left1", "left2"):
        shutil.copy(clinic / f"scans/{name}.ply", folder)
    left = read_landmarks(clinic / "scans/left1.landmarks.csv", "LPS")
    (folder / "left1.landmarks.csv").write_bytes(landmark_table_bytes(left | {"sn": left["gn"], "gn": left["sn"]}))
    (folder / "left2.landmarks.csv").write_text("name,x,y,z\nprn,1..5,2,3\n")
    (tmp_path / "scans.csv").write_text("my notes")
    figures = evaluate(tmp_path, "experiment=folder", f"folder={folder}")
    assert [path.read_text() for path in (tmp_path / "edited").iterdir()] == ["my notes"]
    assert figures["scans"] == 1 and figures["landmark_mm"] < 1 and "error:se" not in figures
    left_out, told = json.loads((tmp_path / "figures.json").read_text())["left_out"], capsys.readouterr().err
    causes = [
        "out: se",
        "another frame",
        "another scan",
        "other side",
        "ch_r, ch_l lie on the other side",
        "no mesh",
        "sn and gn",
        "not a number",
    ]
    assert all(
        cause in words and f"{name}." in told for cause, (name, words) in zip(causes, left_out.items(), strict=True)
    )


def test_a_badly_placed_face_counts_as_not_found_and_gives_no_measures_to_compare(pipeline, infants):
    case = Case("", *infants["control"])
    at = case.truth.landmarks
    (result,) = pipeline([Annotated(case.scan, anchors=[at["t_l"], at["gn"], at["ex_l"]])])
    result = replace(result, severity=50.0, mm_per_unit=1.0)
    row = score(result, case, pipeline.stages.ranker)
    assert not row["found"] and "left out" in row["note"] and "true:dp_mm" not in row


def test_clefts_by_the_second_mechanism_are_measured(tmp_path):
    figures = evaluate(tmp_path, "experiment=carved_clefts", "split=validation", "scans=3", "clefts_per_scan=2")
    assert figures["scans"] >= 4 and figures["landmark_mm"] < 1.5 and figures["type_right"] > 0.6


def test_no_damaged_input_is_wrong_and_ok(tmp_path):
    figures = evaluate(tmp_path, "experiment=damaged", "split=validation", "scans=22")
    assert figures["scans"] == 22 and figures["wrong_and_ok"] == 0 and figures["ok"] < 0.5


def test_an_experiment_that_lacks_a_setting_says_so(tmp_path, capsys):
    assert main(["evaluate", "experiment=site", f"out={tmp_path}"]) == 2
    assert "folder=" in capsys.readouterr().err
