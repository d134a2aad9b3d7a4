"""`facenet3d compare`, `morphometrics`, the survey's statistics and the report's words."""

import json
import shutil

import numpy as np
import pytest
import torch
import trimesh
from shapes import analyze, cohort, compare, rotation, rows

from facenet3d.cli import main
from facenet3d.cohort.corrected import corrections_of
from facenet3d.cohort.records import record_of
from facenet3d.data.cases import fine_crop
from facenet3d.formats.landmarks.files import read_landmarks, read_specimens
from facenet3d.formats.ply import ply_bytes
from facenet3d.pipeline.corrections import Corrections, Remeasurer
from facenet3d.report.sentences import findings_in_words
from facenet3d.studies import shapes


def test_a_known_change_of_the_nose_is_recovered_despite_pose_and_growth(results, tmp_path):
    crop, tip = fine_crop(results["control"]), results["control"].face_landmarks["prn"]
    push = np.exp(-0.5 * np.square(crop.vertices - tip).sum(1) / 12**2)[:, None] * [-5, 0, 0]
    for name, vertices, seed in (("01", (crop.vertices + push) / 1.08, 1), ("02", crop.vertices, 2)):
        (tmp_path / f"{name}.ply").write_bytes(ply_bytes(vertices @ rotation(seed) + 40 * seed, crop.faces, ""))
    analyze(tmp_path / "01.ply", tmp_path / "02.ply", out=tmp_path / "out")
    assert compare(tmp_path / "out", "Pairs\n\nSubject;Before;After\n007;1;2\n", tmp_path) == 0
    (row,) = rows(tmp_path / "compared/changes.csv")
    assert (row["subject"], row["before"]) == ("007", "01") and float(row["growth_ratio"]) == pytest.approx(
        1.08, abs=0.005
    )
    assert float(row["dp_mm_change"]) == pytest.approx(5 / 1.08, abs=0.5) and float(row["abs_dp_mm_change"]) < -3
    # prn is the middle of a cap, which moves up to a tenth less than the push's peak.
    assert float(row["tip_moved_mm"]) == pytest.approx(0.95 * 5, abs=0.5)
    sheet = trimesh.load_mesh(tmp_path / "compared/maps/pair1.ply", process=False)
    values = sheet.metadata["_ply_raw"]["vertex"]["data"]
    assert (
        np.nanmax(values["dx_mm"]) == pytest.approx(5, abs=0.5)
        and np.nanmean(values["change_mm"][sheet.vertices[:, 1] > 25]) < 0.5
    )


def test_paired_statistics_take_the_manifests_rank_and_no_severities_of_two_models(out, clinic, tmp_path, capsys):
    order = ["left1", "right1", "left2", "right2"]
    (manifest := tmp_path / "ranks.csv").write_text(
        "scan,rank\n" + "".join(f"{n},{k}\n" for k, n in enumerate(order, 1))
    )
    analyze(clinic / "scans", "--manifest", manifest, out=out)
    analyze(clinic / "scans/control3.ply", "ranker=svr", out=out)
    table = "subject,before,after\n" + "".join(f"{k},{name},control{k}\n" for k, name in enumerate(order))
    assert compare(out, table + "9,junk,both\n", tmp_path) == 1
    changes = rows(tmp_path / "compared/changes.csv")
    assert [bool(row["severity_change"]) for row in changes] == [True, True, True, False, False]
    assert (
        "different models" in changes[3]["note"]
        and changes[3]["pd_mm_change"]
        and changes[4]["in_statistics"] == "False"
    )
    cells = {
        (r["row"], r["column"]): r for name in ("8_1", "8_4") for r in rows(tmp_path / f"compared/table_{name}.csv")
    }
    assert float(cells["PD, mm", "Change"]["value"]) == pytest.approx(
        np.mean([float(row["pd_mm_change"]) for row in changes[:4]])
    )
    assert float(cells["|d_p|, mm", "Before"]["value"]) > 0.5
    assert (
        compare(out, "subject,before,after\n1,left1,absent\n", tmp_path) == 2 and "'absent'" in capsys.readouterr().err
    )


def test_left_and_right_clefts_do_not_cancel(out, tmp_path):
    clefts = ["left1", "right1", "left2", "right2"]
    assert (
        compare(
            out, "subject,before,after\n" + "".join(f"{k},{n},control{k}\n" for k, n in enumerate(clefts)), tmp_path
        )
        == 0
    )
    table, changes = cohort(out), rows(tmp_path / "compared/changes.csv")
    before = {
        r["row"]: float(r["value"]) for r in rows(tmp_path / "compared/all_measures.csv") if r["column"] == "Before"
    }
    lean = np.array([float(table[name]["columellar_angle_deg"]) for name in clefts])
    assert before["abs_columellar_angle_deg"] == pytest.approx(np.abs(lean).mean())
    assert (
        before["columellar_angle_deg"] == pytest.approx((lean * [-1, 1, -1, 1]).mean())
        and before["columellar_angle_deg"] < -15
    )
    assert before["nostril_width_r_mm"] == pytest.approx(
        np.mean([float(table[n][f"nostril_width_{n[0]}_mm"]) for n in clefts])
    )
    assert all(f"abs_{name}_deviation_mm_change" in changes[0] for name in ("subnasale", "dorsum"))
    # After surgery no cleft may be found, and the ratio is still the operated side's over the other.
    right, left = (float(table["control1"][f"nostril_width_{side}_mm"]) for side in "rl")
    assert float(changes[1]["nostril_width_ratio_after"]) == pytest.approx(right / left, abs=1e-3)


def test_a_subject_counts_once_and_a_pair_that_cannot_be_right_not_at_all(out, clinic, tmp_path, capsys):
    shutil.copy(clinic / "scans/left1.ply", tmp_path / "copy.ply")
    (manifest := tmp_path / "m.csv").write_text("scan,age_days\nright2,150\ncontrol4,100\n")
    analyze(clinic / "scans", tmp_path / "copy.ply", "--manifest", manifest, out=out)
    assert "left1 = copy" in capsys.readouterr().err
    pairs = {
        "Zo\u00eb,left1,control0": "mean of this subject's 2 pairs",
        "zoe\u0308,left1,control1": "mean of this subject's 2 pairs",
        "b,right1,control2": "",
        "b,right1,control2 ": "same scans as pair 3",
        "c,left2,left2": "the same scan",
        "d,right2,control4": "ages run backward, from 150 to 100",
        "e,copy,control3": "another subject's in pair 2",
    }
    assert compare(out, "subject,before,after\n" + "\n".join(pairs), tmp_path) == 0
    changes = rows(tmp_path / "compared/changes.csv")
    assert all(words in row["note"] for words, row in zip(pairs.values(), changes, strict=True))
    assert [row["in_statistics"] for row in changes] == ["True"] * 3 + ["False"] * 4
    (cell,) = (r for r in rows(tmp_path / "compared/table_8_1.csv") if (r["row"], r["column"]) == ("PD, mm", "Change"))
    expected = np.dot([float(row["pd_mm_change"]) for row in changes[:3]], [0.25, 0.25, 0.5])
    assert cell["n"] == "2" and float(cell["value"]) == pytest.approx(expected)

    assert main(["morphometrics", str(out), "--out", str(tmp_path / "m")]) == 0
    assert len(rows(tmp_path / "m/scores.csv")) == 10 and "is a copy of" in capsys.readouterr().err
    manifest.write_text("scan,subject\ncontrol0,twice\ncontrol1,Twice\n")
    analyze(clinic / "scans", "--manifest", manifest, out=out)
    assert main(["morphometrics", str(out), "--out", str(tmp_path / "z"), "--controls", "control"]) == 2
    assert "there are 4" in capsys.readouterr().err


def test_morphometrics_sets_clefts_apart_and_exports_what_it_measured(out, tmp_path, capsys):
    assert main(["morphometrics", str(out), "--out", str(tmp_path / "m"), "--controls", "nobody"]) == 2
    assert (
        main(["morphometrics", str(out), "--out", str(out), "--controls", "control"]) == 2
        and "not empty" in capsys.readouterr().err
    )
    m = tmp_path / "m"
    assert main(["morphometrics", str(out), "--out", str(m), "--controls", "Control"]) == 0
    z = {row["scan"]: row for row in rows(m / "z_scores.csv")}
    lean = {name: float(row["columellar_angle_deg_z"]) for name, row in z.items()}
    assert lean["right1"] < -2.5 < lean["control0"] < 2.5 < lean["left1"]
    assert min(float(z[name]["nostril_width_ratio_z"]) for name in ("left1", "right1")) > 2
    shares = [float(row["share_of_variance"]) for row in rows(m / "components.csv")]
    assert len(shares) == 9 and shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(1, abs=0.03)
    assert [each.name for each in read_specimens(m / "geomorph/landmarks.tps")] == list(z)
    slicer = [read_landmarks(path, "LPS") for path in sorted((m / "slicermorph").iterdir())]
    assert len({tuple(each) for each in slicer}) == 1 and slicer[0]["prn"][0] == pytest.approx(
        float(cohort(out)["both"]["dp_mm"]), abs=0.01
    )


def test_vertices_off_the_real_surface_have_no_say():
    random = torch.Generator().manual_seed(0)
    base, mode, scores = (torch.randn(size, generator=random) for size in ((200, 3), (200, 3), 40))
    faces, known = 20 * base + scores[:, None, None] * mode, torch.rand(40, 200, generator=random) > 0.05
    aligned = shapes.aligned(faces.where(known[..., None], 500), known, torch.ones(200), keep_size=True)
    found = shapes.principal_components(aligned, known, torch.ones(200))
    assert abs(np.corrcoef(found.scores[:, 0], scores)[0, 1]) > 0.999 and found.shares[0] > 0.98


def test_measuring_again_changes_only_what_a_correction_touches(pipeline, results):
    result = results["left_cleft"]
    again = Remeasurer(result, pipeline.stages)
    same = again(Corrections())
    assert same.measures == pytest.approx(result.measures, rel=2e-3, abs=2e-3) and same.severity == pytest.approx(
        result.severity, abs=0.1
    )
    turned = again(corrections_of({"plane": [*-result.plane.normal, -result.plane.d - 2], "cleft": ["none", None]}))
    assert turned.plane.normal @ result.plane.normal > 0.999 and turned.measures["cleft_width_mm"] == 0
    assert turned.measures["dp_mm"] == pytest.approx(result.measures["dp_mm"] - 2, abs=0.01)
    assert turned.face_landmarks["prn"][0] == pytest.approx(turned.measures["dp_mm"], abs=0.01)


def test_the_words_follow_the_measures_and_their_intervals(results):
    record = json.loads(json.dumps(record_of(results["left_cleft"])))

    def tip(value, low, high):
        changed = {
            "measures": record["measures"] | {"dp_mm": value},
            "intervals": record["intervals"] | {"dp_mm": [low, high]},
        }
        return next(sentence for sentence in findings_in_words(record | changed) if "nose tip" in sentence)

    assert tip(-4.2, -4.7, -3.7) == "The nose tip lies 4.2 mm to the right of the midline (90% interval 3.7 to 4.7 mm)."
    assert "to the left" in tip(1.0, 0.4, 1.6) and "no clear deviation" in tip(1.0, -0.4, 2.4)
    assert "on the left" in findings_in_words(record)[0] and "The right nostril" in " ".join(
        findings_in_words(record_of(results["right_cleft"]))
    )
