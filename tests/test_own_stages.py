"""A user's own stage, from a config folder and as an object, in analysis, corrections, evaluation and sweeps."""

import ast
import json
import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest
import torch
from shapes import analyze, cohort, everything_in, mean_distance, move_tip, rows, train

import facenet3d
from facenet3d import Pipeline, UsageError, stages
from facenet3d.cli import main
from facenet3d.cohort.folder import OutputFolder
from facenet3d.core.fingerprints import code_digest
from facenet3d.review.workspace import Workspace
from facenet3d.settings.analysis import GROUPS
from facenet3d.settings.call import CONFIGS, choices_in

EXAMPLES = Path(__file__).parents[1] / "examples"


class Shifted:
    """The default plane, moved to the left."""

    def __init__(self, by=0.02):
        self.by = by

    def __call__(self, faces, models):
        plane = stages.RobustPlane()(faces, models)
        return stages.Midplane(-3 * plane.normal, -3 * (plane.offset + self.by))


def test_a_plane_object_is_used_and_claims_no_interval_that_nobody_has_measured(infants, results):
    usual, own = results["control"], facenet3d.analyze(infants["control"][0], midplane=Shifted())
    assert own.measures["dp_mm"] - usual.measures["dp_mm"] == pytest.approx(-0.02 * usual.face_width, abs=0.05)
    assert not {"dp_mm", "severity"} & own.intervals.keys() and "al_al_mm" in own.intervals
    versions = [Pipeline.load(midplane=Shifted(by)).bundle.version for by in (0.02, 0.03)]
    assert versions[0] == own.model_version and len({*versions, usual.model_version}) == 3


class EyesAndMouth:
    needs = stages.Needs(labels=lambda known: None if known.landmarks.isfinite().any() else "it has no labels")

    def __call__(self, faces, models):
        names = ("en_r", "en_l", "ex_r", "ex_l", "prn", "ch_r", "ch_l")
        return stages.carried_over(faces, models, {n: faces.known[n] for n in names}, 0.02)


class ByTip:
    def severity(self, features):
        return 100 * (20 * stages.feature(features, "dp")).tanh()


def test_landmarks_and_a_ranker_of_ones_own_declare_what_they_need(infants):
    scan, truth = infants["left_cleft"]
    result, unlabelled = Pipeline.load(landmarks=EyesAndMouth(), ranker=ByTip())(
        [facenet3d.Annotated(scan, truth.landmarks), scan]
    )
    assert mean_distance(result.landmarks, truth.landmarks) < 2 and result.cleft_side == "left"
    assert result.severity == pytest.approx(
        100 * torch.tensor(20 * -result.measures["dp_mm"] / result.face_width).tanh(), abs=1
    )
    assert "ByTip" in result.severity_source and (unlabelled.status, unlabelled.reason) == (
        "failed",
        "it has no labels",
    )


def test_a_stage_that_breaks_its_protocol_is_named(infants):
    with pytest.raises(UsageError, match="no ExtractionMethod"):
        Pipeline.load(extraction=Shifted())
    with pytest.raises(TypeError, match=r"Shifted\(\)"):
        Pipeline.load(midplane=Shifted)
    with pytest.raises(UsageError, match=r"must give a facenet3d\.stages\.Midplane"):
        facenet3d.analyze(infants["control"][0], midplane=lambda faces, models: faces.landmarks["n"])
    with pytest.raises(UsageError, match="no landmark 'ex_R'"):
        facenet3d.analyze(infants["control"][0], midplane=lambda faces, models: faces.landmarks["ex_R"])
    (result,) = Pipeline.load(midplane=lambda faces, models: torch.zeros(1)[2])([infants["control"][0]])
    assert "test_own_stages.py, line" in result.reason
    with pytest.raises(UsageError, match="Did you mean midplane"):
        Pipeline.load(midplan=Shifted())


def test_a_plane_from_a_config_folder_is_redone_when_it_changes_and_its_results_can_be_corrected(
    infant_folder, tmp_path, capsys
):
    folder, out = tmp_path / "my configs, 1", tmp_path / "out"
    (folder / "midplane").mkdir(parents=True)
    shutil.copy(EXAMPLES / "own_plane.py", module := folder / "plane_of_this_test.py")
    (folder / "midplane/mine.yaml").write_text("_target_: plane_of_this_test.EyeLinePlane\nnasion_weight: 0.5\n")

    def analysed(*more):
        assert analyze(infant_folder / "left_cleft.ply", "--config-dir", folder, "midplane=mine", *more, out=out) == 0
        return "unchanged" not in capsys.readouterr().out

    assert analysed() and not analysed() and analysed("midplane.nasion_weight=1")
    module.write_text(module.read_text() + "# edited\n")
    assert analysed("midplane.nasion_weight=1")
    assert b"plane_of_this_test" not in everything_in(out)
    assert {row["measure"]: row["low"] for row in rows(out / "measures.csv")}["dp_mm"] == ""

    before = cohort(out)["left_cleft"]
    move_tip(out, "left_cleft", 2)
    after = cohort(out)["left_cleft"]
    assert float(after["dp_mm"]) - float(before["dp_mm"]) == pytest.approx(2, abs=0.05)
    assert (after["status"], after["model_version"]) == ("ok", before["model_version"]) and after["severity"]


def test_a_ranker_from_a_config_folder_is_trained_and_its_results_ask_for_that_folder(infant_folder, tmp_path, capsys):
    own, out = ("--config-dir", str(EXAMPLES), "ranker=three_features"), tmp_path / "out"
    assert analyze(infant_folder / "left_cleft.ply", *own, out=out) == 2 and "not trained" in capsys.readouterr().err
    few = "grid_ranker.data.scans=3", "grid_ranker.data.validation_scans=1"
    assert train(tmp_path / "run", *own, "experiment=ranker", *few) == 0
    assert b"own_ranker" not in everything_in(tmp_path / "run/model")
    assert analyze(infant_folder / "left_cleft.ply", *own, f"model={tmp_path / 'run/model'}", out=out) == 0
    before = cohort(out)["left_cleft"]
    move_tip(out, "left_cleft", -2)
    assert "--config-dir" in cohort(out)["left_cleft"]["reason"]
    Workspace(out, EXAMPLES)
    after = cohort(out)["left_cleft"]
    assert after["status"] == "ok" and after["severity"] not in ("", before["severity"])


def test_a_bundle_refuses_another_text_parameter_or_class_than_it_was_trained_with(tmp_path, capsys):
    (tmp_path / "architecture").mkdir()
    (tmp_path / "activated.py").write_text(
        "from facenet3d.models import UNetLandmarker\n"
        "class Activated(UNetLandmarker):\n"
        "    def __init__(self, activation: str):\n"
        "        super().__init__()\n"
    )
    (tmp_path / "architecture/mine.yaml").write_text("_target_: activated.Activated\nactivation: relu")
    own, model = {"config_dir": tmp_path, "architecture": "mine"}, tmp_path / "run/model"
    words = "--config-dir", str(tmp_path), "architecture=mine", "architecture.activation=tanh", "trainer.max_epochs=0"
    assert train(tmp_path / "run", "experiment=landmarker", "budget=tiny", *words) == 0
    assert capsys.readouterr().out.endswith("architecture=mine architecture.activation=tanh\n")
    assert b"tanh" not in (model / "landmarker.safetensors").read_bytes()
    Pipeline.load(model=model, **own, **{"architecture.activation": "tanh"})
    for other, cause in (
        (own, "architecture.activation"),
        ({}, "not of a shipped"),
        ({"architecture": "unet"}, "class"),
    ):
        with pytest.raises(UsageError, match=cause):
            Pipeline.load(model=model, **other)


def test_an_edit_to_a_package_beside_ones_stage_changes_its_digest(tmp_path, monkeypatch):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/__init__.py").write_text("from .sizes import WIDTH")
    (tmp_path / "lab/sizes.py").write_text("WIDTH = 1")
    (tmp_path / "stage_beside_a_package.py").write_text("from lab import WIDTH")
    monkeypatch.syspath_prepend(tmp_path)
    before = code_digest(name := import_module("stage_beside_a_package").__name__)
    (tmp_path / "lab/sizes.py").write_text("WIDTH = 2")
    assert code_digest(name) != before


def test_a_stored_result_cannot_name_code(out, tmp_path):
    record = json.loads((path := out / "scans/left1/result.json").read_text())
    making = {"_target_": "os.mkdir", "path": str(tmp_path / "ran")}
    (out / "trap.yaml").write_text(json.dumps(making))
    record["settings"]["midplane"] |= making | {"tolerances": [making]}
    del record["settings"]["midplane"]["path"]
    record["settings"]["landmarks"]["name"] = f"{'../' * 20}{out}/trap"
    path.write_text(json.dumps(record))
    move_tip(out, "left1")
    assert cohort(out)["left1"]["workspace_corrections"] == "prn" and not (tmp_path / "ran").exists()


def test_a_sweep_ends_in_a_table_with_paired_differences_and_a_row_for_each_failure(tmp_path):
    def broken(faces, models):
        raise RuntimeError("a slip")

    runs = [{}, {"midplane": Shifted(0.05)}, {"midplane": broken}, {"units": "feet"}, {"seed": 1}]
    given = facenet3d.sweep("evaluate", runs, experiment="smoke", scans=2, out=tmp_path, wandb="disabled")
    first, shifted, crashed, refused, other = table = rows(tmp_path / "summary.csv")
    assert (
        [row["status"] for row in given]
        == [row["status"] for row in table]
        == ["done", "done", "failed", "failed", "done"]
    )
    assert (
        "a slip" in crashed["reason"]
        and "units must be" in refused["reason"]
        and shifted["midplane"] == "Shifted(by=0.05)"
    )
    assert float(first["landmark_mm_low"]) < float(first["landmark_mm"]) < float(first["landmark_mm_high"])
    errors = [
        [abs(float(r["value:dp_mm"]) - float(r["true:dp_mm"])) for r in rows(tmp_path / f"{k}/scans.csv")]
        for k in (0, 1)
    ]
    assert float(shifted["dp_error_mm_difference"]) == pytest.approx((sum(errors[1]) - sum(errors[0])) / 2)
    assert float(shifted["dp_error_mm_difference_low"]) < float(shifted["dp_error_mm_difference"]) > 2
    assert first["dp_error_mm_difference"] == other["dp_error_mm_difference"] == ""  # Other scans are not paired.
    assert 0.05 < float(first["seconds_per_scan"]) < 30 and "a slip" in (tmp_path / "summary.html").read_text()


def test_the_command_sweeps_a_config_folder_and_wandb_gets_no_path(tmp_path):
    models = f"model=null,{tmp_path / 'ward_nine'}"
    words = ["-m", "--config-dir", str(EXAMPLES), "experiment=smoke", "scans=1", "midplane=eye_line", models]
    assert main(["evaluate", *words, f"out={tmp_path / 'out'}"]) == 2
    done, failed = rows(tmp_path / "out/summary.csv")
    assert float(done["plane_deg"]) < 5 and "not a usable model bundle" in failed["reason"]
    tracked = everything_in(tmp_path / "out/wandb")
    assert b"plane_deg_difference" in tracked and b"ward_nine" not in tracked


def test_a_new_measure_is_one_definition(out, clinic, monkeypatch):
    from facenet3d.stages.measures import catalogue

    tilt = replace(catalogue.MEASURES["dp_mm"], needs="ch", of=lambda face: face["ch_l"][..., 1] - face["ch_r"][..., 1])
    for table in (catalogue.SURGICAL, catalogue.MEASURES):
        monkeypatch.setitem(table, "mouth_tilt_mm", tilt)
    assert analyze(clinic / "scans/left1.ply", out=out) == 0
    measured = [row for row in rows(out / "measures.csv") if row["measure"] == "mouth_tilt_mm"]
    assert [(row["scan"], row["low"]) for row in measured] == [("left1", "")]
    assert "mouth_tilt_mm" in (out / "scans/left1/index.html").read_text(encoding="utf-8")
    assert OutputFolder(out).record("left2")["measures"]["mouth_tilt_mm"] is None


def test_no_code_compares_a_variants_name():
    names = {name for group in (*GROUPS, "optimizer", "scheduler", "logger") for name in choices_in(CONFIGS, group)}
    found = []
    for path in Path(facenet3d.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            compared = (
                [node.left, *node.comparators]
                if isinstance(node, ast.Compare)
                else [node] * isinstance(node, ast.MatchValue)
            )
            words = [
                each for side in compared for each in [side, *getattr(side, "elts", ()), getattr(side, "value", None)]
            ]
            is_names = isinstance(node, ast.Compare) and ".parts" in ast.unparse(node)  # of a bundle's parts
            found += [
                (path.name, w.value) for w in words if isinstance(w, ast.Constant) and w.value in names and not is_names
            ]
    assert found == [("uses.py", "thesis")]  # the part of that name
