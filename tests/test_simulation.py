from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from shapes import rows

from facenet3d.cli import main
from facenet3d.core import anatomy
from facenet3d.core.result import Mesh
from facenet3d.data.labelled_folder import LabelledFolder
from facenet3d.evaluation.scores import distances_to
from facenet3d.geometry.transforms import mirror
from facenet3d.simulation.clefts import COMPLETE, Cleft
from facenet3d.simulation.heads import shipped_basis
from facenet3d.simulation.scans import draw_scan, simulate_head, simulate_scan
from facenet3d.simulation.subjects import MISHAPS, Population, Subject, draw_cleft, generator
from facenet3d.stages.measures.catalogue import MEASURES, Face


def heads(subjects):
    return torch.stack([simulate_head(generator("user", 1, n), each).points for n, each in enumerate(subjects)])


def mean(name, points):
    return float(MEASURES[name].of(Face(points, torch.tensor([[False, True]]), None)).mean())


def test_a_seed_gives_one_scan_and_each_split_its_own():
    first, again, other = (draw_scan(Population(), split, 0, 3) for split in ("test", "test", "train"))
    assert torch.equal(first.mesh.vertices, again.mesh.vertices) and not torch.equal(first.points, other.points)


def test_four_month_olds_have_published_sizes():
    points = heads([Subject(1 / 3, Cleft())] * 60)
    assert 20 <= mean("en_en_mm", points) <= 25.5
    assert mean("ch_ch_mm", points) == pytest.approx(31.5, abs=1.5)
    assert mean("sn_sto_mm", points) == pytest.approx(14.3, abs=1.5)


def test_unilateral_clefts_have_published_means():
    clefts = [draw_cleft(generator("user", 2, n), 0) for n in range(150)]
    severities = np.array([max(cleft.left, cleft.right) for cleft in clefts])
    subjects = [Subject(1 / 3, Cleft(left=severity)) for severity in severities]
    cleft, whole = heads(subjects), heads(replace(subject, cleft=Cleft()) for subject in subjects)
    other_base, cleft_base = (cleft - whole)[:, anatomy.indices("sbal")].mean(0)
    assert mean("subnasale_deviation_mm", cleft) == pytest.approx(-4.6, abs=0.4)
    assert mean("dp_mm", cleft) == pytest.approx(-3.3, abs=0.4)
    assert [other_base[0], cleft_base[0], cleft_base[2]] == pytest.approx([-2.3, 0, -1.6], abs=0.5)
    # The figures of newborns are of complete clefts.
    complete = cleft[severities >= COMPLETE]
    assert mean("nostril_width_ratio", complete) == pytest.approx(1.7, abs=0.25)
    assert mean("nostril_height_ratio", complete) == pytest.approx(0.5, abs=0.2)
    assert mean("columellar_angle_deg", complete) == pytest.approx(36.7, abs=5)
    assert mean("cleft_width_mm", complete) == pytest.approx(8.2, abs=1.5)


@pytest.mark.parametrize("mishap", MISHAPS)
def test_each_mishap_changes_the_scan(mishap):
    spoilt, sound = (
        simulate_scan(generator("user", 3, 0), Subject(0.3, Cleft(), mishap=each)) for each in (mishap, None)
    )
    assert spoilt.mesh.vertices.isfinite().all() and spoilt.mesh.faces.shape != sound.mesh.faces.shape


def test_the_template_is_one_symmetric_sheet():
    vertices, faces = shipped_basis()["template_vertices"], shipped_basis()["template_faces"]
    sheet = trimesh.Trimesh(vertices, faces, process=False)
    assert sheet.euler_number == 1 and sheet.is_winding_consistent and np.degrees(sheet.face_angles.min()) > 15
    assert torch.cdist(mirror(vertices).double(), vertices.double()).amin(1).max() < 1e-3


def test_simulate_writes_a_labelled_folder_whose_truth_lies_on_its_scans(tmp_path):
    assert main(["simulate", "--out", str(tmp_path), "scans=3", "seed=5"]) == 0
    cases = list(LabelledFolder(tmp_path))
    assert [case.name for case in cases] == [row["scan"] for row in rows(tmp_path / "manifest.csv")] and len(cases) == 3
    for case in cases:
        landmarks, (normal, d) = case.truth.landmarks, case.truth.plane
        assert distances_to(Mesh(case.scan.vertices, case.scan.faces), np.array(list(landmarks.values()))).mean() < 0.15
        assert abs(normal @ landmarks["n"] - d) < 2 and normal @ (landmarks["ch_l"] - landmarks["ch_r"]) > 20


def test_the_dense_truth_is_read_as_it_was_made(infants, infant_folder):
    for case in LabelledFolder(infant_folder):
        np.testing.assert_equal(case.truth.dense, infants[case.name][1].dense)


def test_simulate_leaves_a_folder_of_other_files_alone(tmp_path):
    (tmp_path / "manifest.csv").write_text("mine")
    assert main(["simulate", "--out", str(tmp_path)]) == 2 and (tmp_path / "manifest.csv").read_text() == "mine"


@pytest.mark.parametrize("ict", [False, True])
def test_adult_heads_have_the_distances_of_101_landmarked_adults(real_data, ict):
    points = heads([Subject(25, Cleft(), ict_folder=real_data / "head-model" if ict else None)] * 30)
    table = np.genfromtxt(real_data / "landmark-files/fidentis_101_faces.csv", delimiter=";", names=True)
    ends = {"en_en": "EN_R EN_L", "ex_ex": "EX_R EX_L", "al_al": "AL_R AL_L", "ch_ch": "CH_R CH_L"}
    ends |= {"cph_cph": "CP_R CP_L", "n_sn": "N SN", "sn_sto": "SN STO", "sn_gn": "SN GN"}
    if ict:  # The shipped adults' noses are too flat, as the model card says.
        ends["sn_prn"] = "SN PRN"
    for name, pair in ends.items():
        one, other = (np.stack([table[f"{end}_{axis}"] for axis in "xyz"]) for end in pair.split())
        real = np.linalg.norm(one - other, axis=0)
        assert abs(mean(f"{name}_mm", points) - np.nanmean(real)) < 2 * np.nanstd(real), name
