"""What earlier releases stored still opens.

`released/0.1.0` is that release's output for the demo's left cleft. `released/0.2.0` was written by commit 9381c02: a
bundle that was fine-tuned and then taught a ranking, and its results for three demo scans, with corrections, two
raters' orders and their survey answers. The fine-tuning had a learning rate of 0, so only the landmark network's
running statistics differ from the shipped ones and need storing. The bundle's version shows that it is whole.
"""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from shapes import RELEASED, analyze, cohort, move_tip, rows

from facenet3d import Pipeline
from facenet3d.cli import main
from facenet3d.cohort.folder import OutputFolder
from facenet3d.models.bundle import SHIPPED, copy_bundle
from facenet3d.review.workspace import Workspace

STORED = RELEASED.with_name("0.2.0")


@pytest.fixture
def site_model(tmp_path):
    copy_bundle(SHIPPED, folder := tmp_path / "model")
    shutil.copytree(STORED / "model", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*_changes.*"))
    landmarker = load_file(SHIPPED / "landmarker.safetensors") | load_file(
        STORED / "model/landmarker_changes.safetensors"
    )
    save_file(landmarker, folder / "landmarker.safetensors")
    return folder


@pytest.mark.parametrize("model_is_there", [True, False])
def test_a_folder_with_corrections_rankings_and_survey_answers_opens_whole(site_model, tmp_path, model_is_there):
    out = shutil.copytree(STORED / "results", tmp_path / "out")
    for record in out.glob("*/*/result.json") if model_is_there else ():
        record.write_text(record.read_text().replace('"/clinic/model"', json.dumps(str(site_model))))
    workspace = Workspace(out)
    for table in (
        "cohort",
        "landmarks",
        "measures",
        *(f"workspace/survey_tables/{t}" for t in ("answers", "table_6_4")),
    ):
        for row, stored in zip(rows(out / f"{table}.csv"), rows(STORED / f"results/{table}.csv"), strict=True):
            assert row.keys() == stored.keys() and [key for key in row if not is_same(row[key], stored[key])] == []
    assert [len(order) for order in workspace.folder.rankings.values().values()] == [3, 2] and not (
        out / "edited"
    ).exists()
    assert "accepted this scan" in (out / "corrected/left_cleft/report.html").read_text(encoding="utf-8")
    move_tip(out, "left_cleft", -1)
    row = cohort(out)["left_cleft"]
    assert (row["status"], row["severity_source"]) == (
        ("ok", "AB's ranking of 9 scans") if model_is_there else ("review", "")
    )


def is_same(cell, stored):
    """A corrected result is measured again, from a mesh that was stored in single precision."""
    return cell == stored or float(cell) == pytest.approx(float(stored), rel=0.01, abs=0.01)


def test_a_fine_tuned_bundle_gives_its_results_and_a_later_run_keeps_to_it(site_model, infant_folder, tmp_path):
    out = shutil.copytree(STORED / "results", tmp_path / "out")
    assert analyze(infant_folder / "control.ply", out=out) == 2
    assert analyze(infant_folder / "control.ply", f"model={site_model}", "outputs=tables", out=tmp_path / "new") == 0
    new, stored = (OutputFolder(each).record("control") for each in (tmp_path / "new", out))
    assert new["model_version"] == stored["model_version"] and new["severity"] == pytest.approx(
        stored["severity"], abs=1
    )
    for name in ("n", "cheek"):
        assert new["landmarks"][name]["position"] == pytest.approx(stored["landmarks"][name]["position"], abs=0.1)


def test_an_output_folder_keeps_every_cell_when_a_run_adds_to_it(infant_folder, tmp_path):
    out = shutil.copytree(RELEASED, tmp_path / "out")
    assert analyze(infant_folder / "control.ply", "outputs=tables", out=out) == 0
    assert cohort(out)["left_cleft"] == cohort(RELEASED)["left_cleft"] and len(cohort(out)) == 2
    record = OutputFolder(out).record("left_cleft")
    assert record["own_reason"] == "" and 55 < record["face_width"] < 70
    assert main(["landmarks", str(out), "--to", "pp", "--out", str(tmp_path / "pp")]) == 0


def test_its_scan_is_found_again_where_it_has_moved_and_keeps_its_manifest(infant_folder, tmp_path):
    out = shutil.copytree(RELEASED, tmp_path / "out")
    old = (record := out / "scans/left_cleft/result.json").read_text()
    assert analyze(infant_folder / "left_cleft.ply", out=tmp_path / "new") == 0
    # Another processor may round the simulated scan differently.
    record.write_text(
        old.replace(cohort(out)["left_cleft"]["sha256"], cohort(tmp_path / "new")["left_cleft"]["sha256"])
    )
    assert analyze(infant_folder / "left_cleft.ply", out=out) == 0
    (row,) = cohort(out).values()
    assert (row["scan"], row["subject"], row["status"]) == ("left_cleft", "007", "review")


def test_a_bundle_whose_ranker_knows_fewer_features_scores_as_it_did(tmp_path):
    copy_bundle(SHIPPED, tmp_path)
    state = load_file(SHIPPED / "ranker.safetensors")
    old = state | {name: state[name][:413].clone() for name in ("inner", "typical")}
    save_file(old, tmp_path / "ranker.safetensors")
    features = torch.rand(414, generator=torch.Generator().manual_seed(0)) * state["typical"]
    hidden = (features[:413] / old["typical"]).log1p() @ torch.nn.functional.softplus(old["inner"]) + old["bias"]
    expected = hidden.asinh() @ torch.nn.functional.softplus(old["outer"])
    assert Pipeline.load(model=tmp_path, device="cpu").stages.ranker(features).item() == pytest.approx(
        expected.item(), rel=1e-5
    )
