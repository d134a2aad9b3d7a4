import errno
import json
import shutil
import sys
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from safetensors.torch import load_file
from shapes import analyze, cohort, everything_in, rows, train

from facenet3d import Pipeline
from facenet3d.cohort.folder import OutputFolder
from facenet3d.data.finder_batches import FinderBatches
from facenet3d.data.site_labels import labelled_cases, split_by_subject
from facenet3d.formats.landmarks.spreadsheets import landmark_table_bytes
from facenet3d.formats.ply import ply_bytes
from facenet3d.models import bundle
from facenet3d.models.bundle import SHIPPED
from facenet3d.settings.call import Call
from facenet3d.simulation.clefts import Cleft
from facenet3d.simulation.export import raw_pose
from facenet3d.simulation.scans import simulate_scan
from facenet3d.simulation.subjects import Subject, generator
from facenet3d.training.calibration import recalibrated


def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, monkeypatch, capsys):
    settings = ["experiment=smoke", "parts=[finder]", "finder.warm_start=false", "finder.schedule.epochs=3"]
    assert train(tmp_path / "whole", *settings) == 0

    batches, batch = [], FinderBatches.draw

    def failing(*arguments):
        is_training = arguments[-1] == 8
        batches.extend([1] * is_training)
        if is_training and len(batches) == 4:
            raise RuntimeError("power cut")
        return batch(*arguments)

    monkeypatch.setattr(FinderBatches, "draw", failing)
    with pytest.raises(RuntimeError, match="power cut"):
        train(tmp_path / "stopped", *settings)
    assert train(tmp_path / "stopped", *settings) == 0
    assert len(batches) == 4 + 4  # The first epoch's two steps were not done again.
    torch.testing.assert_close(
        *(load_file(tmp_path / run / "model/finder.safetensors") for run in ("whole", "stopped"))
    )
    assert rows(tmp_path / "whole/metrics.csv") == rows(tmp_path / "stopped/metrics.csv")
    assert train(tmp_path / "stopped", *settings, "seed=1") == 2 and "other settings" in capsys.readouterr().err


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
    assert train(tmp_path / "run", "experiment=finetune", f"folder={folder}", *SHORT) == 2
    assert "'s1'" in capsys.readouterr().err


def test_two_processes_train_one_network_and_listen_only_on_loopback(tmp_path):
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
    listening = {}
    with psutil.Popen(command, cwd=tmp_path) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                for process in (run, *run.children(recursive=True)):
                    listening |= {
                        (process.pid, c.laddr.ip): c for c in process.net_connections() if c.status == "LISTEN"
                    }
            time.sleep(0.3)
    assert run.returncode == 0 and len(listening) >= 2 and {ip for _, ip in listening} <= {"127.0.0.1", "::1"}
    assert {path.name for path in tmp_path.iterdir()} == {"one", "two", "cache"}
    written = everything_in(tmp_path / "two")
    assert b"loss/" in written and b"examples_" in written and tmp_path.name.encode() not in written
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


def test_the_variants_intervals_are_calibrated(tmp_path):
    few = "intervals.planes=[robust,mirror] intervals.landmarks.deformable=null intervals.landmarks.geometric=null"
    assert train(tmp_path / "run", "experiment=intervals", "intervals.data.scans=2", *few.split()) == 0
    shipped, trained, default = (
        Pipeline.load(model=model, midplane=plane).bundle.metadata.calibration
        for model, plane in ((None, "mirror"), (tmp_path / "run/model", "mirror"), (None, "robust"))
    )
    assert (
        len({each["pd_mm"] for each in (shipped, trained, default)}) == 3 and trained["al_al_mm"] == default["al_al_mm"]
    )


def rank(out, rater="AB"):
    order = ["both", "left1", "right1", "left2", "right2", *(f"control{k}" for k in range(5))]
    OutputFolder(out).rankings.put(rater, [cohort(out)[name]["sha256"] for name in order], None)


@pytest.mark.parametrize("ranker", ["monotone", "svr"])
def test_a_users_own_order_trains_a_ranker(out, tmp_path, infants, ranker):
    rank(out)
    assert train(tmp_path / "run", "experiment=ranking", f"results={out}", f"ranker={ranker}") == 0
    figures = json.loads((tmp_path / "run/figures.json").read_text())
    assert figures["spearman"]["n"] == 10 and figures["spearman"]["value"] > 0.3 and figures["kendall"]["value"] > 0.2
    control, cleft = Pipeline.load(model=tmp_path / "run/model", ranker=ranker)(
        infants[name][0] for name in ("control", "left_cleft")
    )
    assert cleft.severity > control.severity and cleft.severity_source == "AB's ranking of 10 scans"


@pytest.mark.parametrize("name", ["Zo\u00eb O'Brien, MD", "007", 'a\\"b=[c]', "${out} \\${x}", "'t Hart"])
def test_any_text_is_a_raters_name(name):
    assert Call("train", (f"rater={name}", "experiment=ranking", "out=x")).values["rater"] == name


def test_corrections_feed_finetuning_which_adds_up_with_a_ranking(out, clinic, tmp_path):
    folder, run = OutputFolder(out), tmp_path / "run"
    for record in (folder.record(f"control{k}") for k in range(5)):
        higher = np.array(record["landmarks"]["n"]["position"]) + 3 * np.array(record["face_from_scan"][1][:3])
        folder.edit_log("corrections", record["sha256"]).put("landmark n", higher.tolist(), None)
    rank(out)
    rank(out, "CD")

    def trained(*overrides):
        assert train(run, *overrides, f"results={out}") == 0
        return bundle.load_metadata(run / "model"), *(
            (run / f"model/{p}.safetensors").read_bytes() for p in ("ranker", "landmarker")
        )

    _, ranker, shipped = trained("experiment=ranking", "rater=AB")
    tuned, kept_ranker, landmarker = trained("experiment=finetune", *SHORT)
    (row,) = (row for row in rows(run / "errors.csv") if row["landmark"] == "n")
    assert float(row["error_before_mm"]) > 2.5 and float(row["error_after_mm"]) < 1.5
    assert kept_ranker == ranker and landmarker != shipped and tuned.severity_source == "AB's ranking of 10 scans"

    metadata, _, kept_landmarker = trained("experiment=ranking", "rater=CD")
    assert kept_landmarker == landmarker and metadata == replace(tuned, severity_source="CD's ranking of 10 scans")
    assert bundle.load_metadata(run / "earlier_models/2") == tuned and tmp_path.name.encode() not in everything_in(run)

    # Into another `out`, a ranking goes on from the model that the results were analysed with.
    assert analyze(clinic / "scans", f"model={run / 'model'}", "outputs=tables", out=out) == 1
    assert train(tmp_path / "other", "experiment=ranking", f"results={out}", "rater=AB") == 0
    assert bundle.load_metadata(tmp_path / "other/model") == tuned
    assert (tmp_path / "other/model/landmarker.safetensors").read_bytes() == landmarker


@pytest.mark.parametrize("stop", [None, KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_bundle_appears_only_when_it_is_whole(out, tmp_path, monkeypatch, stop):
    def stopping(*_):
        raise stop

    if stop:
        rank(out)
        monkeypatch.setattr(bundle, "save_part", stopping)
    status = train(tmp_path / "run", "experiment=ranking", f"results={out}", "ranker=linear")
    assert status == (130 if isinstance(stop, KeyboardInterrupt) else 2) and not list(
        tmp_path.glob("run/**/bundle.json")
    )
