"""An output folder keeps people's work, and never shows a result as something that it is not."""

import csv
import errno
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from shapes import analyze, cohort, compare, enter, everything_in, junk, move_tip, rows

from facenet3d.cli import main
from facenet3d.cohort.folder import OutputFolder
from facenet3d.cohort.pseudonyms import PseudonymRegister
from facenet3d.formats.landmarks.spreadsheets import landmark_table_bytes
from facenet3d.formats.ply import ply_bytes
from facenet3d.models import bundle
from facenet3d.review.workspace import Workspace
from facenet3d.studies import survey

OWN_SOURCE = "Jane Doe's ranking of 9 scans"


@pytest.fixture
def scans(clinic, tmp_path):
    """A folder of two scans that a test may change."""
    (folder := tmp_path / "scans").mkdir()
    for name in ("left1", "control0"):
        shutil.copy(clinic / f"scans/{name}.ply", folder)
    return folder


@pytest.fixture
def own_model(tmp_path):
    """A bundle whose rankers, both the default and `svr`, are a rater's."""
    bundle.copy_bundle(bundle.SHIPPED, folder := tmp_path / "Doe_lab/model")
    bundle.save_metadata(folder, replace(bundle.load_metadata(folder), severity_source=OWN_SOURCE))
    bundle.save_part(folder, "ranker_svr", bundle.load_part(folder, "ranker_svr"), OWN_SOURCE)
    return folder


def page(out, name):
    return (out / name).read_text(encoding="utf-8")


def test_a_decision_shows_on_every_page_and_an_excluded_scan_is_in_no_table(out, clinic, tmp_path, capsys):
    folder, plane = OutputFolder(out), [1, 0, 0, 0]
    for name in ("left1", "left2"):
        folder.edit_log("survey_planes", sha256 := folder.record(name)["sha256"]).put("planes", {"robust": plane}, None)
        folder.edit_log("survey", sha256).put("A", {"robust": {"rank": 1, "rating": 2}}, None)
    move_tip(out, "left1")
    enter(out, "right1", "decision", "accepted")
    assert len(rows(out / "workspace/survey_tables/answers.csv")) == 2
    workspace = enter(out, "left1", "decision", "excluded")
    for name in ("scans/left1/report.html", "scans/left1/index.html", "corrected/left1/report.html"):
        assert "was excluded in review" in page(out, name) and ">ok<" not in page(out, name)
    assert "has since been corrected" in page(out, "scans/left1/report.html")
    assert "accepted this scan" in page(out, "scans/right1/report.html") and "1 excluded" in page(out, "index.html")
    assert [entry.name for entry in workspace.by_need() if entry.matches("excluded")] == ["left1"]
    assert [row["scan"] for row in rows(out / "workspace/survey_tables/answers.csv")] == ["left2"]
    assert survey.answers(folder)[1] == 1

    assert analyze(clinic / "scans", out=out) == 1
    assert "8 ok, 0 review, 1 failed, 1 accepted, 1 excluded" in capsys.readouterr().out
    assert main(["landmarks", str(out), "--to", "wide.csv", "--out", str(tmp_path / "export")]) == 0
    assert len(rows(tmp_path / "export/landmarks.csv")) == 9 and "'left1' is left out" in capsys.readouterr().err
    for _ in range(2):
        enter(out, "left1", None, None)
    assert page(out, "scans/left1/report.html") == page(clinic / "out", "scans/left1/report.html")


@pytest.mark.parametrize("ranker", [[], ["ranker=svr"]])
def test_a_later_run_and_a_correction_keep_an_own_model_wherever_it_has_gone(
    scans, own_model, tmp_path, capsys, ranker
):
    analyze(scans / "left1.ply", f"model={own_model}", *ranker, out=(out := tmp_path / "out"))
    shutil.rmtree(own_model)
    out, first = out.rename(tmp_path / "moved"), cohort(tmp_path / "moved")["left1"]
    assert analyze(scans, out=out) == 0 and "1 unchanged" in (told := capsys.readouterr()).out
    assert "last run's model" in told.err and cohort(out)["left1"] == first
    assert {(r["severity_source"], r["model_version"]) for r in cohort(out).values()} == {
        (OWN_SOURCE, first["model_version"])
    }
    move_tip(out, "left1", 0.1)
    assert float(cohort(out)["left1"]["severity"]) == pytest.approx(float(first["severity"]), abs=2)
    for words in (["model=null"], []):
        analyze(scans, *words, "outputs=tables", out=out)
        assert {row["severity_source"] for row in cohort(out).values()} == {"simulated"}


def test_a_folder_keeps_an_own_template_and_takes_it_for_no_scan(scans, results, tmp_path):
    sheet, tip = results["control"].surfaces.registered, results["control"].face_landmarks["prn"]
    (template := tmp_path / "mine.ply").write_bytes(ply_bytes(sheet.vertices, sheet.faces, ""))
    (tmp_path / "mine.landmarks.csv").write_bytes(landmark_table_bytes({"mark": tip}))
    (scans / "control0.ply").unlink()
    out = scans / "out"
    for _ in range(2):
        assert analyze(scans, f"template_mesh={template}", "outputs=tables", out=out) == 0
    template.unlink()
    move_tip(out, "left1")
    (row,) = cohort(out).values()
    assert row["status"] == "ok" and row["severity"] and rows(out / "landmarks.csv")[-1]["landmark"] == "mark"


def test_a_correction_without_its_model_is_for_review_until_the_model_is_back(scans, own_model, tmp_path):
    analyze(scans / "left1.ply", f"model={own_model}", out=(out := tmp_path / "out"))
    shutil.rmtree(out / "models")
    away = own_model.rename(tmp_path / "away")
    move_tip(out, "left1")
    row = cohort(out)["left1"]
    assert (row["status"], row["severity"]) == ("review", "") and "needs the model" in row["reason"]
    away.rename(own_model)
    Workspace(out)
    assert (cohort(out)["left1"]["status"], cohort(out)["left1"]["severity_source"]) == ("ok", OWN_SOURCE)


def test_a_deleted_scan_is_for_review_and_a_replaced_ones_result_is_kept(scans, clinic, tmp_path, capsys):
    analyze(scans, "outputs=tables", out=(out := tmp_path / "out"))
    move_tip(out, "left1")
    before = cohort(out)
    away = (scans / "left1.ply").rename(tmp_path / "left1.ply")
    analyze(scans / "control0.ply", "outputs=tables", out=out)
    assert cohort(out) == before and "not where they were: 'left1'" in capsys.readouterr().err
    analyze(scans, "outputs=tables", out=out)
    row = cohort(out)["left1"]
    assert row == before["left1"] | {"status": "review", "reason": row["reason"]} and "no longer" in row["reason"]
    away.rename(scans / "left1.ply")
    analyze(scans, "outputs=tables", out=out)
    assert cohort(out) == before

    shutil.copy(clinic / "scans/right1.ply", scans / "left1.ply")
    (scans / "control0.ply").unlink()
    shutil.rmtree(out / "scans/control0")
    analyze(scans, "outputs=tables", out=out)
    told = capsys.readouterr().err
    assert "'left1': another file has taken its place" in told and "were deleted: 'control0'" in told
    assert [row["cleft_side"] for row in cohort(out).values()] == ["right"]
    assert before["left1"]["sha256"] in page(out, f"replaced/left1/{before['left1']['sha256'][:12]}/result.json")


def test_a_file_in_anothers_place_gets_a_pseudonym_of_its_own(tmp_path):
    junk(scan := tmp_path / "in/a.obj")
    words, out, names = (scan.parent, "--pseudonym-key", key := tmp_path / "key.csv"), tmp_path / "out", []
    for content in ("one child", "another child", "another child"):
        scan.write_text(content)
        analyze(*words, out=out)
        names += cohort(out)
    assert names[0] != names[1] == names[2] and len(names) == 3
    assert {row["pseudonym"]: row["source"] or row["former_source"] for row in rows(key)} == dict.fromkeys(
        names, str(scan)
    )


@pytest.mark.parametrize("ranker", [[], ["ranker=svr"]])
def test_pseudonyms_keep_dates_paths_and_the_rater_out(scans, own_model, tmp_path, capsys, ranker):
    (manifest := tmp_path / "m.csv").write_text(
        "scan,subject,timepoint,group\nleft1,Jones,2024-03-05,A\ncontrol0,Miller,6 months,miller twins\n"
    )
    words = (scans, "--manifest", manifest, "--pseudonym-key", tmp_path / "key.csv")
    out = tmp_path / "out"
    assert analyze(*words, f"model={own_model}", *ranker, "outputs=tables", out=out) == 0
    assert "timepoint is left empty" in capsys.readouterr().err
    assert analyze(*words, "outputs=tables", out=out) == 0 and "2 unchanged" in capsys.readouterr().out
    assert {(row["timepoint"], row["group"]) for row in cohort(out).values()} == {("", "A"), ("6 months", "")}
    assert {row["severity_source"] for row in cohort(out).values()} == {"a user's ranking of 9 scans"}
    written = everything_in(out)
    assert [word for word in ("2024-03", "Doe_lab", "Jane", "miller", tmp_path.name) if word.encode() in written] == []


DATES = ("5/3/24", "03/24", "5.3.2024", "20240305", "45356", "5 Mar", "5. M\u00e4rz 24", "Mar-24", "15.3.", "15-03")
NAMES = ("M\u00fcller preop", "IvyChen_pre", "chenivy", "Li", "twin of Ivy")
LABELS = ("preop", "T1", "3-6 months", "1.5 y", "post-op 12m", "1y 6m", "primary 2", "control", "Millard")


@pytest.mark.parametrize("label", DATES + NAMES + LABELS)
def test_a_label_passes_with_pseudonyms_unless_it_may_be_a_date_or_a_name(tmp_path, label):
    subjects = {"Millard/Zoe Mu\u0308ller_preop": "P1", "Millard/control2": "Ivy Chen", "Millard/3": "Ana Li"}
    manifest = {scan: {"subject": subject, "timepoint": label, "rank": "1200"} for scan, subject in subjects.items()}
    shown = PseudonymRegister(OutputFolder(tmp_path / "out"), tmp_path / "key.csv").shown_rows(manifest)
    assert {(row["timepoint"], row["rank"]) for row in shown.values()} == {(label * (label in LABELS), "1200")}


def save_as_a_spreadsheet(path, table, encoding="utf-8-sig"):
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(table[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(table)
    return path.read_bytes()


def test_columns_that_are_added_to_the_cohort_table_stay_and_other_edits_are_kept(out, clinic, capsys):
    table = [
        row | {"Surgeon": f"M\u00fcller, {row['scan']}", "pd_mm": "0"} for row in reversed(rows(out / "cohort.csv"))
    ]
    edited = save_as_a_spreadsheet(out / "cohort.csv", table)
    (out / "measures.csv").write_text("mine")
    analyze(clinic / "scans", out=out)
    move_tip(out, "left1")
    assert all(row["Surgeon"] == f"M\u00fcller, {name}" and row["pd_mm"] != "0" for name, row in cohort(out).items())
    assert sorted(path.read_bytes() for path in (out / "edited").iterdir()) == sorted([edited, b"mine"])
    assert capsys.readouterr().err.count("was edited") == 2

    for encoding, words, cell in (
        ("cp1252", "accents are lost", "M\ufffdller, both"),
        ("utf-16", "not carried over", None),
    ):
        saved = save_as_a_spreadsheet(out / "cohort.csv", table, encoding)
        Workspace(out)
        assert words in capsys.readouterr().err and saved in everything_in(out / "edited")
        assert cohort(out)["both"].get("Surgeon") == cell


def test_added_cells_follow_their_files_and_two_manifest_rows_for_one_scan_are_refused(tmp_path, capsys):
    (scans := tmp_path / "in").mkdir()
    for name in "ab":
        (scans / f"{name}.obj").write_text(name)
    analyze(scans, out=(out := tmp_path / "out"))
    save_as_a_spreadsheet(
        out / "cohort.csv", [row | {"Note": f"-1,{k}"} for k, row in enumerate(rows(out / "cohort.csv"))]
    )
    for name, content in ("ab", "ba"):
        (scans / f"{name}.obj").write_text(content)
    analyze(scans, out=out)
    assert [row["Note"] for row in cohort(out).values()] == ["-1,1", "-1,0"]

    (scans / "a.obj").rename(scans / "c.obj")
    analyze(scans, out=out)
    assert "renamed, and they keep their names: 'a'" in capsys.readouterr().err
    (manifest := tmp_path / "m.csv").write_text("scan,group\na,control\nc,cleft\n")
    assert analyze(scans, "--manifest", manifest, out=out) == 2 and "both mean it" in capsys.readouterr().err


def test_undo_keeps_corrected_landmarks_that_someone_has_edited(out):
    move_tip(out, "left1")
    (out / "corrected/left1/landmarks.mrk.json").write_text("edited")
    enter(out, "left1", None, None)
    assert [path.read_text() for path in (out / "corrected/left1").iterdir()] == ["edited"]


@pytest.mark.parametrize("content", ['{"format_version": 1, "sca', '{"format_version": 1}', None])
def test_a_damaged_result_keeps_its_row_and_its_manifest(out, clinic, content):
    before, record = cohort(out), out / "scans/left1/result.json"
    record.write_text(content) if content else record.unlink()
    for _ in range(2):
        Workspace(out)
        row = cohort(out)["left1"]
        assert (row["status"], row["subject"], row["pd_mm"]) == ("failed", "sleft1", "") and "result.json" in row[
            "reason"
        ]
    analyze(clinic / "scans", out=out)
    assert cohort(out) == before


@pytest.mark.parametrize("content", [None, "{"])
def test_a_lost_index_is_rebuilt(out, clinic, capsys, content):
    before, index = cohort(out), out / "facenet3d.json"
    index.write_text(content) if content else index.unlink()
    assert analyze(clinic / "scans/left1.ply", out=out) == 0 and "rebuilt" in capsys.readouterr().err
    assert cohort(out) == before and index.read_bytes() == (clinic / "out/facenet3d.json").read_bytes()


def test_studies_read_a_folder_that_cannot_be_written_to(out, tmp_path, monkeypatch):
    folder, open_file = OutputFolder(out), os.open
    record = folder.record("left1")
    folder.edit_log("corrections", record["sha256"]).put(
        "plane", [*record["plane"]["normal"], record["plane"]["d"] + 1], None
    )
    before = everything_in(out)

    def refusing(path, flags, *arguments, **options):
        if flags & (os.O_WRONLY | os.O_RDWR) and Path(path).is_relative_to(out):
            raise OSError(errno.EROFS, "Read-only file system")
        return open_file(path, flags, *arguments, **options)

    monkeypatch.setattr(os, "open", refusing)
    assert main(["morphometrics", str(out), "--out", str(tmp_path / "m")]) == 0
    assert main(["landmarks", str(out), "--to", "tps", "--out", str(tmp_path / "tps")]) == 0
    assert compare(out, "subject,before,after\na,left1,control0\n", tmp_path) == 0
    (row,) = rows(tmp_path / "compared/changes.csv")
    assert float(row["dp_mm_before"]) == pytest.approx(record["measures"]["dp_mm"] - 1, abs=0.01) and row["map"]
    assert everything_in(out) == before and len(rows(tmp_path / "m/scores.csv")) == 10
