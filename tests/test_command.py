"""`facenet3d analyze` and the output folder."""

import hashlib
import json
import re
import shutil
from urllib.parse import unquote

import numpy as np
import pytest
import trimesh
from shapes import analyze, cohort, junk, mean_distance, rows

from facenet3d.cli import main
from facenet3d.cohort.folder import OutputFolder
from facenet3d.formats.landmarks.files import read_landmarks

CONTRACT = """scan source sha256 status reason mm_per_unit plane_nx plane_ny plane_nz plane_d pd_mm rd_mm ad_deg
alpha_deg dp_mm beta_deg cleft_type cleft_side severity severity_source model_version"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    assert main(["demo", "--out", str(out)]) == 0
    return out


def test_the_tables_follow_the_contract(demo, results):
    table = cohort(demo)
    row = table["left_cleft"]
    assert list(row)[:21] == CONTRACT.split() and {each["status"] for each in table.values()} == {"ok"}
    assert (row["cleft_type"], row["cleft_side"], row["severity_source"], row["recorded_side"]) == (
        "unilateral",
        "left",
        "simulated",
        "left",
    )
    assert row["sha256"] == hashlib.sha256((demo / "simulated/left_cleft.ply").read_bytes()).hexdigest()

    listed = [each for each in rows(demo / "landmarks.csv") if each["scan"] == "left_cleft"]
    assert list(listed[0]) == ["scan", "landmark", "x", "y", "z", "uncertainty_mm", "state"]
    points = {each["landmark"]: np.array([each[axis] for axis in "xyz"], float) for each in listed if each["x"]}
    assert mean_distance(points, results["left_cleft"].landmarks) < 0.01
    np.testing.assert_equal(read_landmarks(demo / "scans/left_cleft/landmarks.mrk.json", "LPS"), points)
    normal = np.array([row[f"plane_n{axis}"] for axis in "xyz"], float)
    assert normal @ points["prn"] - float(row["plane_d"]) == pytest.approx(float(row["dp_mm"]), abs=1e-3)
    (tip,) = (
        each for each in rows(demo / "measures.csv") if (each["scan"], each["measure"]) == ("left_cleft", "dp_mm")
    )
    assert float(tip["low"]) < float(tip["value"]) == float(row["dp_mm"]) < float(tip["high"])


def test_the_meshes_are_in_the_face_frame_and_share_a_topology(demo):
    face, registered, other = (
        trimesh.load_mesh(demo / "scans" / name, process=False)
        for name in ("control/face.ply", "control/registered.ply", "left_cleft/registered.ply")
    )
    assert (registered.faces == other.faces).all() and registered.metadata["_ply_raw"]["vertex"]["data"][
        "on_surface"
    ].mean() > 0.8
    tip = face.vertices[:, 2].argmax()
    assert abs(face.vertices[tip, 0]) < 2 and face.vertex_normals[tip, 2] > 0.8 and 90 < registered.extents[0] < 130


def test_the_report_needs_only_its_own_files_and_says_what_is_unvalidated(demo):
    for page in (demo / "index.html", demo / "scans/control/index.html"):
        links = re.findall(r'(?:src|href)="(?!data:)([^"]*)"', text := page.read_text(encoding="utf-8"))
        assert sum(link.endswith(".jpg") for link in links) >= 4 and all(
            (page.parent / unquote(link)).is_file() for link in links
        )
        assert "not been validated" in text
    record = json.loads((demo / "scans/control/result.json").read_text())
    assert (
        record["format_version"] == 1
        and record["settings"]["units"] == "auto"
        and "not been validated" in record["notice"]
    )


def test_a_bad_file_fails_alone_and_a_later_run_adds(infant_folder, tmp_path):
    scans, out = tmp_path / "in", tmp_path / "in/out"
    junk(scans / "sub/a.1.OBJ", scans / "raw.tsb", scans / "good.tsb", scans / "._good.ply")
    shutil.copy(infant_folder / "control.ply", scans / "good.ply")
    assert analyze(scans, out=out) == 1
    table = cohort(out)
    assert {name: row["status"] for name, row in table.items()} == {"good": "ok", "raw": "failed", "sub/a.1": "failed"}
    assert "no mesh" in table["sub/a.1"]["reason"] and table["sub/a.1"]["pd_mm"] == table["sub/a.1"]["severity"] == ""

    assert analyze("outputs=tables", infant_folder / "left_cleft.ply", out=out) == 0
    assert cohort(out)["good"] == table["good"] and not list((out / "scans/left_cleft").glob("*.[jp][pl][gy]"))
    # The scan is replaced, and the output folder's own meshes are not taken for scans.
    junk(scans / "good.ply")
    assert analyze(scans, out=out) == 1
    assert set(cohort(out)) == {*table, "left_cleft"} and cohort(out)["good"]["status"] == "failed"
    assert {path.name for path in (out / "scans/good").iterdir()} == {"result.json", "index.html"}


def test_a_newcomer_gets_the_suffix_and_names_never_change(tmp_path):
    junk(tmp_path / "b/Face.obj", tmp_path / "a/face.obj", tmp_path / "a/face.stl")
    analyze(tmp_path / "b", out=tmp_path / "out")
    analyze(tmp_path / "a", tmp_path / "b", tmp_path / "a/face.obj", out=tmp_path / "out")
    sources = {name: row["source"] for name, row in cohort(tmp_path / "out").items()}
    assert sources == {
        "Face": str(tmp_path / "b/Face.obj"),
        "face-2": str(tmp_path / "a/face.obj"),
        "face-3": str(tmp_path / "a/face.stl"),
    }


def test_hostile_names_stay_text_and_inside_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    junk(
        *(tmp_path / "in" / name for name in ("=cmd().obj", "<img src=x onerror=y>.obj", "...obj", "a #1%.obj")),
        tmp_path / "id=7, é.obj",
    )
    assert analyze("in", "id=7, é.obj", out="out") == 1
    assert set(cohort(tmp_path / "out")) == {"'=cmd()", "<img src=x onerror=y>", ".._", "a #1%", "id=7, é"}
    page = (tmp_path / "out/index.html").read_text(encoding="utf-8")
    assert (
        "<img src=x" not in page
        and "scans/a%20%231%25/index.html" in page
        and not (tmp_path / "out/result.json").exists()
    )


def test_a_manifest_that_disagrees_asks_for_review_and_outlasts_later_runs(infant_folder, tmp_path):
    (manifest := tmp_path / "m.csv").write_text(
        "scan;subject;recorded_side;age_days\nleft_cleft;007;R;100\ncontrol;008;;9000\n"
    )
    scans, out = [infant_folder / "left_cleft.ply", infant_folder / "control.ply"], tmp_path / "out"
    for options in (["--manifest", manifest], []):
        assert analyze(*scans, *options, "outputs=tables", out=out) == 0
        left, control = (cohort(out)[name] for name in ("left_cleft", "control"))
        assert (left["status"], left["subject"]) == ("review", "007") and "mirrored" in left["reason"]
        assert control["status"] == "review" and "too small" in control["reason"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent"], "does not exist"),
        (["units=mm"], "at least one"),
        (["a.obj", "unit=mm"], "unit"),
        (["a.obj", "outputs=x"], "outputs"),
        (["a.obj", "--manifest", "a.obj"], "no column named scan"),
    ],
)
def test_a_wrong_call_exits_with_2_and_writes_nothing(tmp_path, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(tmp_path)
    junk(tmp_path / "a.obj")
    assert analyze(*words, out="out") == 2 and cause in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_someone_elses_tables_and_another_runs_folder_are_left_alone(tmp_path):
    junk(tmp_path / "a.obj", tmp_path / "landmarks.csv")
    assert analyze(tmp_path / "a.obj", out=tmp_path) == 2 and (tmp_path / "landmarks.csv").read_text() == "junk"
    with OutputFolder(tmp_path / "out").locked():
        assert analyze(tmp_path / "a.obj", out=tmp_path / "out") == 2


def test_a_manifest_follows_the_file_and_not_its_name(tmp_path, capsys):
    junk(tmp_path / "a/p1.obj", tmp_path / "b/p1.obj")
    out, manifest = tmp_path / "out", tmp_path / "m.csv"
    for table in ("scan,rank,MRN,Age Days\np1,3,x,NA\n", "scan,sex\np1.obj,f\n"):
        manifest.write_text(table)
        analyze(tmp_path / "a", "--manifest", manifest, out=out)
    assert [cohort(out)["p1"][column] for column in ("rank", "MRN", "age_days", "sex")] == ["3", "x", "NA", "f"]
    assert analyze(tmp_path / "b", "--manifest", manifest, out=out) == 2 and "either scan" in capsys.readouterr().err

    (tmp_path / "a").rename(tmp_path / "moved")
    analyze(tmp_path / "moved", out=out)
    assert list(cohort(out)) == ["p1"] and cohort(out)["p1"]["rank"] == "3"
    (tmp_path / "moved/p1.obj").write_text("another patient")
    analyze(tmp_path / "moved", out=out)
    assert "rank" not in cohort(out)["p1"]


def test_a_later_run_keeps_meshes_that_still_hold_and_landmarks_that_someone_edited(demo, tmp_path):
    out = shutil.copytree(demo, tmp_path / "out")
    folder, scan = out / "scans/control", demo / "simulated/control.ply"
    (folder / "landmarks.mrk.json").write_text("edited")
    assert analyze(scan, "outputs=tables", out=out) == 0
    assert (folder / "face.ply").exists() and "plane.jpg" in (folder / "index.html").read_text(encoding="utf-8")
    assert analyze(scan, "outputs=tables", "units=1.02", out=out) == 0
    assert not (folder / "face.ply").exists() and [path.read_text() for path in folder.glob("edited-*")] == ["edited"]
