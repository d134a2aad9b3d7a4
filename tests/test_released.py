"""What earlier releases stored still opens. `released/0.1.0` is that release's output for the demo's left cleft."""

import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from shapes import RELEASED, analyze, cohort

from facenet3d import Pipeline
from facenet3d.cli import main
from facenet3d.cohort.folder import OutputFolder
from facenet3d.models.bundle import SHIPPED, copy_bundle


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
    copy_bundle(SHIPPED, tmp_path, replace=True)
    state = load_file(SHIPPED / "ranker.safetensors")
    old = state | {name: state[name][:413].clone() for name in ("inner", "typical")}
    save_file(old, tmp_path / "ranker.safetensors")
    features = torch.rand(414, generator=torch.Generator().manual_seed(0)) * state["typical"]
    hidden = (features[:413] / old["typical"]).log1p() @ torch.nn.functional.softplus(old["inner"]) + old["bias"]
    expected = hidden.asinh() @ torch.nn.functional.softplus(old["outer"])
    assert Pipeline.load(model=tmp_path, device="cpu").bundle.ranker(features).item() == pytest.approx(
        expected.item(), rel=1e-5
    )
