"""Resuming, workers, and what a kill, a crash or a full disk leaves."""

import errno
import json
import os
import re
import shutil
import signal
from pathlib import Path

import psutil
import pytest
import torch
from shapes import analyze, assert_same_landmarks, cohort, everything_in, fragile, junk, rows, started, wait_for_results

from facenet3d import Pipeline
from facenet3d.cohort import commits, local
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.workers import in_workers
from facenet3d.core.batching import BatchSizer
from facenet3d.core.errors import ScanError
from facenet3d.formats.scans import ScanFile


def written(out):
    return {path.parent.name: path.stat().st_mtime_ns for path in out.glob("scans/*/face.ply")}


def test_the_same_command_does_only_what_has_changed(clinic, tmp_path, capsys):
    scans, out = tmp_path / "scans", tmp_path / "out"
    scans.mkdir()
    for name in ("left1", "control0"):
        shutil.copy(clinic / f"scans/{name}.ply", scans)
    analyze(scans, out=out)
    first = written(out)
    (manifest := tmp_path / "m.csv").write_text("scan,recorded_side\nleft1,right\n")
    analyze(scans, "--manifest", manifest, "outputs=tables", "batch_size=2", out=out)
    assert (
        written(out) == first
        and "2 unchanged" in capsys.readouterr().out
        and cohort(out)["left1"]["status"] == "review"
    )

    # The same size and the same time of change, but another face.
    before = (path := scans / "control0.ply").stat()
    path.write_bytes(path.read_bytes().replace(b"simulated by", b"Simulated by"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    analyze(scans, out=out)
    assert [written(out)[name] == first[name] for name in ("left1", "control0")] == [True, False]
    (out / "scans/left1/plane.jpg").unlink()
    analyze(scans, out=out)
    assert (out / "scans/left1/plane.jpg").exists()
    analyze(scans, "ranker=linear", "outputs=tables", out=out)
    assert "unchanged" not in capsys.readouterr().out.splitlines()[-2]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_keeps_what_was_finished_and_resumes_to_the_same_results(clinic, tmp_path, stop):
    with started(clinic / "scans", "executor.workers=2", out=(out := tmp_path / "out")) as run:
        wait_for_results(run, out, 7)
        workers = psutil.Process(run.pid).children()
        run.send_signal(stop)
        assert "Traceback" not in run.stdout.read()
    psutil.wait_procs(workers, 20)
    assert not [each for each in workers if each.is_running() and each.status() != "zombie"]
    kept = {name: time for name, time in written(out).items() if (out / "scans" / name / "result.json").exists()}
    assert len(kept) >= 6 and analyze(clinic / "scans", "executor.workers=1", out=out) == 1
    assert kept.items() <= written(out).items()
    assert_same_landmarks(out, clinic / "out")


def test_a_crash_costs_only_the_item_that_caused_it():
    assert sorted(in_workers(fragile, range(8), 2, lambda number: -number)) == [-3, 0, 1, 2, 4, 5, 6, 7]


def test_the_gpus_arrangement_of_workers_gives_the_same_results(clinic, tmp_path, monkeypatch):
    monkeypatch.setattr(local.LocalExecutor, "__call__", lambda _, *arguments: local.around_the_device(*arguments, 2))
    assert analyze(clinic / "scans", "outputs=tables", "batch_size=4", out=tmp_path) == 1
    assert_same_landmarks(tmp_path, clinic / "out")


def test_a_full_disk_leaves_the_earlier_result_whole(clinic, out, monkeypatch, capsys):
    before, write = {path: path.read_bytes() for path in (out / "scans/left1").iterdir()}, Path.write_bytes

    def filling(path, content):
        if path.suffix == ".jpg":
            write(path, content[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", filling)
    assert analyze(clinic / "scans/left1.ply", "units=1.01", out=out) == 2 and "No space" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in (out / "scans/left1").iterdir()} == before and len(cohort(out)) == 11


@pytest.mark.parametrize("moved", range(3))
def test_a_kill_in_the_middle_of_a_commit_is_finished_by_the_next_run(out, monkeypatch, moved):
    folder, replace, calls = OutputFolder(out), Path.replace, iter(range(9))
    new = {"face.ply": b"new", "index.html": b"new", "result.json": b'{"format_version": 1}'}

    def dying(path, target):
        if next(calls) == moved:
            raise SystemExit
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", dying)
        commits.commit(out, folder.folder_of("left1"), new, ["plane.jpg"])
    assert not folder.record("left1")
    with folder.locked():
        assert all((out / "scans/left1" / name).read_bytes() == content for name, content in new.items())


def test_a_file_that_cannot_be_read_for_now_keeps_its_result(clinic, out, monkeypatch):
    def unreadable(_):
        raise ScanError("the file cannot be read: Host is down", retryable=True)

    monkeypatch.setattr(ScanFile, "open", unreadable)
    assert analyze(clinic / "scans/left1.ply", "units=1.01", out=out) == 1
    assert cohort(out)["left1"] == cohort(clinic / "out")["left1"]


def test_batches_fit_the_memory_and_shrink_when_it_runs_out(infants, results, monkeypatch):
    assert [len(batch) for batch in BatchSizer(3, 2e9).batches([1, 1, 1, 1, 800_000, 1], int)] == [3, 1, 1, 1]
    pipeline, run_stages, sizes = Pipeline.load(device="cpu", batch_size=4), Pipeline.run_stages, []

    def short_of_memory(self, scans):
        sizes.append(len(scans))
        if len(scans) > 2:
            raise torch.OutOfMemoryError
        return run_stages(self, scans)

    monkeypatch.setattr(Pipeline, "run_stages", short_of_memory)
    found = pipeline([infants["control"][0]] * 7)
    assert sizes == [4, 2, 2, 2, 1] and {each.status for each in found} == {"ok"}


def test_pseudonyms_leave_no_name_in_the_output(clinic, tmp_path, capsys):
    (scans := tmp_path / "Smithfield").mkdir()
    shutil.copy(clinic / "scans/left1.ply", scans / "Jones=1.ply")
    junk(scans / "-Miller.obj")
    (manifest := tmp_path / "m.csv").write_text("scan,subject,sex,Mother\nJones=1,Jones,f,Taylor\n")
    out, key = tmp_path / "out", tmp_path / "key.csv"
    assert analyze(scans, "--pseudonym-key", out / "key.csv", out=out) == 2
    capsys.readouterr()
    for _ in range(2):
        assert analyze(scans, "--manifest", manifest, "--pseudonym-key", key, out=out) == 1
    assert not re.search(b"Smithfield|Jones|Miller|Taylor", everything_in(out) + capsys.readouterr().err.encode())
    back = {row["scan"] or row["subject"]: row["pseudonym"] for row in rows(key)}
    row = cohort(out)[back["[Jones=1]"]]
    assert len(cohort(out)) == 2 and (row["subject"], row["sex"], row["cleft_side"]) == (back["[Jones]"], "f", "left")
    assert analyze(scans, out=out) == 2 and analyze(scans, "--pseudonym-key", tmp_path / "other.csv", out=out) == 2


def test_pseudonyms_keep_a_label_files_error_out_of_the_output_and_added_columns_in_the_key(clinic, tmp_path, capsys):
    (scans := tmp_path / "in").mkdir()
    shutil.copy(clinic / "scans/left1.ply", scans / "Jones.ply")
    (scans / "truth.csv").write_text("scan,plane_nx,plane_ny,plane_nz,plane_d\nJones,1,0,0,\n")
    (key := tmp_path / "key.csv").write_text("pseudonym,scan,source,subject,MRN\nsubject-1,,,[Miller],0042\n")
    assert analyze(scans, "--pseudonym-key", key, "midplane=direct", out=(out := tmp_path / "out")) == 1
    assert "lacks a number" in capsys.readouterr().err and [row["MRN"] for row in rows(key)] == ["", "0042"]
    assert not any(b"Jones" in path.read_bytes() for path in out.rglob("*") if path.is_file())


def test_a_renamed_file_keeps_its_row_and_the_manifest_may_name_files(tmp_path):
    (scans := tmp_path / "in").mkdir()
    for name in ("a.obj", "a.stl", "b.obj"):
        (scans / name).write_text(name)
    analyze(scans, out=(out := tmp_path / "out"))
    (scans / "b.obj").rename(scans / "c.obj")
    (manifest := tmp_path / "m.csv").write_text("scan,group\na.obj,1\na.stl,2\nc,3\n")
    analyze(scans, "--manifest", manifest, out=out)
    found = {name: (Path(row["source"]).name, row["group"]) for name, row in cohort(out).items()}
    assert found == {"a": ("a.obj", "1"), "a-2": ("a.stl", "2"), "b": ("c.obj", "3")}


def test_the_cohort_page_holds_every_row_as_data_and_only_the_first_as_html(tmp_path):
    junk(*(tmp_path / f"in/{k}.obj" for k in range(130)), tmp_path / "in/<script>.obj")
    analyze(tmp_path / "in", "executor.workers=1", out=tmp_path / "out")
    page = (tmp_path / "out/index.html").read_text(encoding="utf-8")
    assert page.count('<span class="status failed">failed') == 100
    assert json.loads(re.search(r'id="rows">(.*?)</script>', page, re.DOTALL)[1])[-1][3] == "<script>"
