"""Every config of the thesis, from the shipped weights."""

import shutil

import numpy as np
import pytest
import trimesh
from shapes import analyze, cohort, mean_distance, rows

import facenet3d
from facenet3d import Annotated, Pipeline
from facenet3d.cli import main
from facenet3d.formats.landmarks.spreadsheets import landmark_table_bytes
from facenet3d.formats.ply import ply_bytes
from facenet3d.models.landmarker import Landmarker
from facenet3d.settings.analysis import Method
from facenet3d.settings.call import CONFIGS, choices_in, default_choice
from facenet3d.stages.extraction import finding

VARIANTS = [
    f"{group}={name}"
    for group in (*Method._fields, "preset")
    for name in choices_in(CONFIGS, group)
    if name != default_choice(group)
]


def angle_deg(plane, other):
    return np.degrees(np.arccos(min(plane.normal @ other.normal, 1)))


@pytest.mark.parametrize("override", VARIANTS)
def test_every_variant_measures_a_unilateral_and_a_bilateral_cleft(infants, results, override):
    truth, (group, name) = infants["left_cleft"][1], override.split("=")
    overrides = {group: name} | ({"extraction": "thesis"} if group == "regions" else {})
    cases = [
        Annotated(scan, truth.landmarks, truth.plane)
        for scan, truth in (infants["left_cleft"], infants["bilateral_cleft"])
    ]
    result, bilateral = Pipeline.load(device="cpu", **overrides)(cases)
    assert mean_distance(result.landmarks, truth.landmarks) < (5 if name == "geometric" else 2.5)
    assert angle_deg(result.plane, truth.plane) < (0.01 if name == "direct" else 5)
    assert result.measures["dp_mm"] < -1 and result.cleft_side == "left" and result.severity > 40
    assert result.model_version != results["left_cleft"].model_version

    truth = infants["bilateral_cleft"][1]
    assert mean_distance(bilateral.landmarks, truth.landmarks) < (6.5 if name == "geometric" else 3.5)
    assert angle_deg(bilateral.plane, truth.plane) < 5 and bilateral.measures["pd_mm"] < result.measures["pd_mm"]
    # Without the landmark network only the nose tip tells of a cleft, and a bilateral one leaves it straight.
    assert bilateral.cleft_type == ("undetermined" if group == "preset" else "bilateral")


@pytest.mark.parametrize("midplane", ["mirror", "learning", "learning2011"])
def test_a_less_accurate_plane_has_wider_intervals(pipeline, midplane):
    own, default = (each.bundle.metadata.calibration for each in (Pipeline.load(midplane=midplane), pipeline))
    assert own["pd_mm"] > 1.5 * default["pd_mm"] and own["al_al_mm"] == default["al_al_mm"]


def test_the_thesiss_system_never_falls_back_on_the_default_networks(infants, monkeypatch):
    monkeypatch.setattr(Landmarker, "forward", None)
    monkeypatch.setattr(finding, "_survey", None)
    pipeline = Pipeline.load(device="cpu", preset="thesis")
    control, ball = pipeline([infants["control"][0], trimesh.creation.icosphere(4, 80)])
    assert (control.status, control.cleft_type, ball.status) == (
        "ok",
        "undetermined",
        "failed",
    ) and "eye-nose" in ball.reason


def test_the_geometric_method_reports_its_17_points_and_no_other(infants):
    result = facenet3d.analyze(infants["control"][0], landmarks="geometric")
    placed = result.face_landmarks
    assert len(placed) == 17 and result.measures["beta_deg"] is None and result.measures["pd_mm"] > 0
    assert (
        placed["sa_l"][1] > placed["pa_l"][1]
        and placed["sa_l"][2] > placed["pa_l"][2]
        and placed["pa_l"][0] > placed["ex_l"][0]
    )


def test_the_hue_step_removes_a_bib_that_the_normals_keep(results):
    face = results["control"].surfaces.face
    chin, skin = results["control"].face_landmarks["gn"], trimesh.Trimesh(face.vertices, face.faces, process=False)
    bib = trimesh.creation.box([150, 8, 6]).subdivide_to_size(2).apply_translation(chin + np.array([0, -5, 12]))
    skin.visual.vertex_colors, bib.visual.vertex_colors = (220, 170, 150), (40, 90, 200)
    both = skin + bib

    def bib_left(mesh):
        result = facenet3d.analyze(mesh, extraction="thesis")
        _, y, z = (result.in_scan_frame(result.surfaces.face.vertices) - chin).T
        return ((y < 0) & (z > 10)).sum()

    assert bib_left(trimesh.Trimesh(both.vertices, both.faces, process=False)) > 200 and bib_left(both) == 0


def test_the_manual_planes_come_from_the_labelled_folder_and_are_missed_by_name(infant_folder, tmp_path):
    scans = shutil.copytree(infant_folder, tmp_path / "scans")
    shutil.copy(scans / "control.ply", scans / "unlabelled.ply")
    chosen, out = [scans / "control.ply", scans / "unlabelled.ply"], tmp_path / "out"
    for method, cause in (("mlandmark", "landmark file"), ("direct", "truth.csv")):
        assert analyze(*chosen, f"midplane={method}", "outputs=tables", out=out) == 1
        assert cohort(out)["control"]["status"] == "ok" and cause in cohort(out)["unlabelled"]["reason"]
    true = next(row for row in rows(scans / "truth.csv") if row["scan"] == "control")
    assert float(cohort(out)["control"]["plane_d"]) == pytest.approx(float(true["plane_d"]), abs=0.01)
    # New labels are new input.
    (scans / "truth.csv").write_text((scans / "truth.csv").read_text().replace("control,", "unlabelled,"))
    analyze(*chosen, "midplane=direct", "outputs=tables", out=out)
    assert [row["status"] for row in cohort(out).values()] == ["failed", "ok"]


def test_a_users_own_template_and_landmarks_are_carried_over(infants, results, tmp_path):
    control, (scan, truth) = results["control"], infants["left_cleft"]
    sheet = trimesh.Trimesh(control.surfaces.registered.vertices, control.surfaces.registered.faces, process=False)
    template = sheet.submesh([np.flatnonzero(sheet.triangles_center[:, 1] < 35)])[0].subdivide()
    (tmp_path / "mine.ply").write_bytes(ply_bytes(template.vertices / 10, template.faces[:, ::-1], ""))
    cheek = np.square(sheet.vertices - [25, -12, 0]).sum(1).argmin()
    labels = {"Cheek": sheet.vertices[cheek] / 10, "prn": control.face_landmarks["prn"] / 10}
    (tmp_path / "mine.landmarks.csv").write_bytes(landmark_table_bytes(labels))
    result = facenet3d.analyze(scan, landmarks="deformable", template_mesh=tmp_path / "mine.ply")
    assert len(result.surfaces.registered.vertices) == len(template.vertices) and result.template_version != 1
    assert np.linalg.norm(result.landmarks["cheek"] - truth.dense["correspondence"][cheek]) < 3
    assert mean_distance(result.landmarks, truth.landmarks) < 2.5

    (tmp_path / "mine.landmarks.csv").write_bytes(landmark_table_bytes({"prn": labels["prn"] + [0, 0.3, -0.05]}))
    moved = facenet3d.analyze(scan, template_mesh=tmp_path / "mine.ply").face_landmarks["prn"]
    assert (moved - results["left_cleft"].face_landmarks["prn"])[1] == pytest.approx(3, abs=0.7)


@pytest.mark.parametrize(
    ("words", "table", "cell", "low", "high"),
    [
        ("table_4_1 scans=1 baselines=[nricp]", "table_4_1_registrations", ("All 20", "nricp, without modes"), 0.5, 6),
        ("table_6_2 scans=1 preset=default baselines=[icp]", "table_6_2", ("icp", "F-measure"), 0.9, 1),
        ("tables_8 scans=6 preset=default", "table_8_3", ("|d_p|, mm", "Change"), -6, -0.5),
        ("figure_8_8 scans=1 preset=default", "figure_8_8_groups", ("none", "d_p, mm"), -2, 2),
        ("table_9_1 scans=1", "table_9_1", ("Face detected", "Normal"), 1, 1),
        ("rotation scans=1", "rotation_angle", ("Yaw 90°, roll 60°", "learning2011"), 0, 8),
        ("heads scans=1 training_scans=1 cache=cache", "heads", ("histograms", "torch"), 0.6, 1),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_the_thesiss_experiments_give_their_tables(tmp_path, monkeypatch, words, table, cell, low, high):
    monkeypatch.chdir(tmp_path)
    assert main(["evaluate", *f"experiment={words} split=validation wandb=disabled out=run device=cpu".split()]) == 0
    assert (
        low <= float({(r["row"], r["column"]): r["value"] for r in rows(tmp_path / f"run/{table}.csv")}[cell]) <= high
    )
    assert (tmp_path / f"run/{table}.png").stat().st_size > 1000 and "simulated" in (
        tmp_path / "run/tables.md"
    ).read_text()


def test_a_sweep_of_the_ranking_experiments_on_a_labelled_folder(clinic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "scans").mkdir()
    for name in ("truth.csv", "both.ply", "left1.ply", "left2.ply", "right1.ply", "right2.ply", "control0.ply"):
        shutil.copy(clinic / "scans" / name, folder)
    words = "preset=default folder=scans wandb=disabled"
    assert main(["evaluate", *f"-m experiment=table_7_1,table_7_2 planes=[direct] {words} out=run".split()]) == 0
    assert main(["evaluate", *f"experiment=figure_7_3 {words} out=run/2".split()]) == 0
    assert float(rows(tmp_path / "run/summary.csv")[0]["table_7_1_spearman: direct: linear_n"]) == 6
    assert rows(tmp_path / "run/0/table_7_1_spearman.csv")[0]["n"] == "6"
    assert b"scans" not in (tmp_path / "run/1/overrides.txt").read_bytes() and not (tmp_path / "runs").exists()
    assert "experiment=table_7_2" in (tmp_path / "run/1/overrides.txt").read_text()
    assert "optimistic" in (tmp_path / "run/1/tables.md").read_text() and (tmp_path / "run/2/figure_7_3.png").exists()
