import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from shapes import cohort, rows

from facenet3d import Pipeline
from facenet3d.cli import main
from facenet3d.cohort.folder import OutputFolder
from facenet3d.formats.landmarks.spreadsheets import landmark_table_bytes
from facenet3d.formats.ply import ply_bytes
from facenet3d.models.bundle import SHIPPED
from facenet3d.simulation.clefts import Cleft
from facenet3d.simulation.export import raw_pose
from facenet3d.simulation.scans import simulate_scan
from facenet3d.simulation.subjects import Subject, generator
from facenet3d.training.calibration import recalibrated
from facenet3d.training.finder_lesson import FinderLesson
from facenet3d.training.finetuning import labelled_cases, split_by_subject


def train(out, *overrides):
    return main(["train", *overrides, f"out={out}", f"cache={out.parent / 'cache'}", "wandb=disabled", "device=cpu"])


def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    settings = ["experiment=smoke", "parts=[finder]", "finder.warm_start=false", "finder.schedule.epochs=3"]
    assert train(tmp_path / "whole", *settings) == 0

    batches, batch = [], FinderLesson.batch

    def failing(*arguments):
        batches.append(1)
        if len(batches) == 4:
            raise RuntimeError("power cut")
        return batch(*arguments)

    monkeypatch.setattr(FinderLesson, "batch", failing)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    with pytest.raises(RuntimeError, match="power cut"):
        train(tmp_path / "stopped", *settings)
    assert train(tmp_path / "stopped", *settings) == 0
    assert len(batches) == 4 + 4  # The first epoch's two steps were not done again.
    torch.testing.assert_close(
        *(load_file(tmp_path / run / "model/finder.safetensors") for run in ("whole", "stopped"))
    )
    with pytest.raises(SystemExit, match="2"):
        train(tmp_path / "stopped", *settings, "seed=1")


def test_calibration_scales_each_bound_to_hold_9_times_in_10():
    errors = [{"excess:prn": k / 50, "excess:sn": k / 200} for k in range(101)]
    assert recalibrated({"prn": 2.0}, errors) == pytest.approx({"prn": 3.6, "sn": 0.45})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Eight scans of a site that puts `n` 3 mm higher and `ch_l` 3 mm farther out, and has a landmark of its own."""
    folder = tmp_path_factory.mktemp("site")
    for number in range(8):
        scan = simulate_scan(generator("user", 4, number), Subject(0.3, Cleft()))
        mesh, truth = raw_pose(scan)
        left, up, _ = scan.scan_from_face.rotation.numpy().T
        at = truth.landmarks
        labels = {
            "n": at["n"] + 3 * up,
            "prn": at["prn"],
            "ch_l": at["ch_l"] + 3 * left,
            "Cheek": truth.dense["correspondence"][1500],
        }
        (folder / f"s{number}.ply").write_bytes(ply_bytes(mesh.vertices, mesh.faces, ""))
        (folder / f"s{number}.landmarks.csv").write_bytes(landmark_table_bytes(labels))
    (folder / "manifest.csv").write_text("scan,subject\n" + "".join(f"s{n},{n // 2}\n" for n in range(8)))
    return folder


def test_no_subject_is_on_both_sides_of_the_split(site):
    learnt, tested = split_by_subject(labelled_cases(site, None), site / "manifest.csv", 0.25, np.random.default_rng(0))
    assert len(tested) == 2 and len(learnt) == 6 and len({int(case.name[1]) // 2 for case in tested}) == 1


SHORT = [
    "finetune.data.scans=8",
    "finetune.data.validation_scans=4",
    "finetune.schedule.epochs=1",
    "finetune.schedule.steps_per_epoch=3",
]


def test_finetuning_learns_a_sites_definitions_and_its_own_landmark(site, infants, tmp_path):
    assert (
        train(tmp_path / "run", "experiment=finetune", f"folder={site}", f"manifest={site / 'manifest.csv'}", *SHORT)
        == 0
    )
    errors = {row["landmark"]: row for row in rows(tmp_path / "run/errors.csv")}
    for name in ("n", "ch_l"):
        assert float(errors[name]["error_before_mm"]) > 2 and float(errors[name]["error_after_mm"]) < 1.5
    assert errors["cheek"]["error_before_mm"] == "" and float(errors["cheek"]["error_after_mm"]) < 3

    (result,) = Pipeline.load(model=tmp_path / "run/model")([infants["left_cleft"][0]])
    assert result.status == "ok" and result.cleft_side == "left" and result.uncertainty_mm["cheek"] > 0


def test_labels_in_another_frame_are_refused(site, tmp_path, capsys):
    folder = shutil.copytree(site, tmp_path / "site")
    shutil.copy(folder / "s0.landmarks.csv", folder / "s1.landmarks.csv")
    with pytest.raises(SystemExit, match="2"):
        train(tmp_path / "run", "experiment=finetune", f"folder={folder}", *SHORT)
    assert "'s1'" in capsys.readouterr().err


def test_two_processes_train_one_network_on_shares_of_the_batch(tmp_path):
    settings = ["experiment=smoke", "parts=[finder]", "finder.schedule.learning_rate=0.01"]
    assert train(tmp_path / "one", *settings) == 0
    command = [
        sys.executable,
        "-m",
        "facenet3d",
        "train",
        *settings,
        "devices=2",
        "device=cpu",
        "out=two",
        "cache=cache",
    ]
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    )
    assert done.returncode == 0 and "Starting with 2 processes" in done.stdout + done.stderr, done.stderr
    start, one, two = (
        load_file(each / "finder.safetensors")["head.weight"]
        for each in (SHIPPED, tmp_path / "one/model", tmp_path / "two/model")
    )
    assert (two - start).abs().max() > 1e-3 and (two - one).abs().max() > 1e-3


def test_every_part_of_the_thesis_trains_beside_its_baseline(tmp_path, capsys):
    assert train(tmp_path / "run", "experiment=smoke_thesis") == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("average_precision_svc", "average_precision_tree", "spearman_scikit_learn"))
    shipped, trained = (
        {path.name: path.read_bytes() for path in each.glob("*.safetensors")}
        for each in (SHIPPED, tmp_path / "run/model")
    )
    assert sum(content != shipped[name] for name, content in trained.items()) == 8


@pytest.mark.parametrize("ranker", ["monotone", "svr"])
def test_a_users_own_order_trains_a_ranker(out, tmp_path, infants, ranker):
    order = ["both", "left1", "right1", "left2", "right2", *(f"control{k}" for k in range(5))]
    OutputFolder(out).rankings.put("AB", [cohort(out)[name]["sha256"] for name in order], None)
    assert train(tmp_path / "run", "experiment=ranking", f"results={out}", f"ranker={ranker}") == 0
    figures = json.loads((tmp_path / "run/figures.json").read_text())
    assert figures["spearman"]["n"] == 10 and figures["spearman"]["value"] > 0.3 and figures["kendall"]["value"] > 0.2
    control, cleft = Pipeline.load(model=tmp_path / "run/model", ranker=ranker)(
        infants[name][0] for name in ("control", "left_cleft")
    )
    assert cleft.severity > control.severity and cleft.severity_source == "AB's ranking of 10 scans"


def test_corrections_feed_finetuning(out, tmp_path):
    folder = OutputFolder(out)
    for record in (folder.record(f"control{k}") for k in range(5)):
        higher = np.array(record["landmarks"]["n"]["position"]) + 3 * np.array(record["face_from_scan"][1][:3])
        folder.ledger("corrections", record["sha256"]).put("landmark n", higher.tolist(), None)
    assert train(tmp_path / "run", "experiment=finetune", f"results={out}", *SHORT) == 0
    (row,) = (row for row in rows(tmp_path / "run/errors.csv") if row["landmark"] == "n")
    assert float(row["error_before_mm"]) > 2.5 and float(row["error_after_mm"]) < 1.5
