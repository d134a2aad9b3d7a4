"""What is not known is empty, and what is measured has the sign, side and range that its definition states."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from shapes import seeds

import facenet3d
from facenet3d import Annotated
from facenet3d.cohort.records import record_of
from facenet3d.core import anatomy
from facenet3d.formats.scans import scan_from_arrays
from facenet3d.pipeline.corrections import Corrections, Remeasurer
from facenet3d.report.sentences import findings_in_words
from facenet3d.stages.measures import catalogue
from facenet3d.stages.measures.asymmetry import Asymmetry
from facenet3d.stages.measures.catalogue import MEASURES, Face

OF_THE_CLEFT = ("cleft_width_mm", "cleft_width_ratio", "lateral_lip_height_l_mm", "lateral_lip_height_ratio")


def has_no_cleft_measure(result):
    empty = all(result.measures[name] is None and name not in result.intervals for name in OF_THE_CLEFT)
    return empty and result.states["cpl_l"] == "absent" and result.landmarks["cpl_l"] is None


def test_a_method_that_cannot_tell_a_cleft_gives_it_no_width(infants):
    result = facenet3d.analyze(infants["bilateral_cleft"][0], preset="thesis")
    assert result.cleft_type == "undetermined" and has_no_cleft_measure(result)
    assert result.severity is not None and record_of(result)["quality"]["cleft_left"] is None


def test_a_newly_named_cleft_has_no_width_until_its_lateral_peak_is_placed(pipeline, results):
    again, named = Remeasurer(results["control"], pipeline.stages), ("unilateral", "left")
    assert (
        has_no_cleft_measure(found := again(Corrections(cleft=named))) and found.severity > results["control"].severity
    )
    assert has_no_cleft_measure(again(Corrections(cleft=("undetermined", None))))
    peak = results["control"].landmarks["cph_l"] + [3, 4, 0]
    assert again(Corrections({"cpl_l": peak}, cleft=named)).measures["cleft_width_mm"] == pytest.approx(5, abs=0.01)
    # The cleft that was found keeps its peak when a second one is named.
    both = Remeasurer(results["right_cleft"], pipeline.stages)(Corrections(cleft=("bilateral", None)))
    assert has_no_cleft_measure(both) and both.states["cpl_r"] == "measured"


@pytest.mark.parametrize("name", ["control", "left_cleft"])
@pytest.mark.parametrize("part", ["above the lip", "half the lip", "right half"])
def test_a_scan_that_lacks_part_of_the_lip_names_no_cleft(pipeline, results, name, part):
    face, at = results[name].surfaces.face, results[name].face_landmarks
    x, y, _ = face.vertices.T
    kept = {"above the lip": y > at["sn"][1] + 1, "half the lip": y > at["sn"][1] - 4, "right half": x < 0}[part]
    scan = scan_from_arrays(face.vertices, face.faces[kept[face.faces].all(1)])
    (result,) = pipeline([Annotated(scan, anchors=[at["ex_r"], at["ex_l"], at["prn"]])])
    assert (
        result.cleft_type == "undetermined" and has_no_cleft_measure(result) and result.measures["cph_cph_mm"] is None
    )
    assert "could not be determined" in findings_in_words(record_of(result))[0] and "whole upper lip" in result.reason


def test_no_interval_passes_what_its_measure_can_be(pipeline, results):
    doubtful = pipeline.with_metadata(calibration=dict.fromkeys(MEASURES, 9.0)).stages
    result = replace(results["control"], uncertainty_mm=dict.fromkeys(anatomy.LANDMARKS, 200.0))
    intervals = Remeasurer(result, doubtful)(Corrections()).intervals
    assert [intervals[name] for name in ("facial_convexity_deg", "beta_deg", "columellar_angle_deg")] == [
        (0, 180),
        (0, 90),
        (-90, 90),
    ]


@given(seeds)
def test_every_measure_changes_in_a_mirror_as_its_definition_says(seed):
    points = torch.from_numpy(np.random.default_rng(seed).normal(size=(1, len(anatomy.POINTS), 3)))
    asymmetry = Asymmetry(torch.zeros(1, 4, 10, 10), *torch.ones(3, 1))
    left = Face(points, torch.tensor([[False, True]]), asymmetry)
    right = Face(points[:, anatomy.MIRRORED] * torch.tensor([-1, 1, 1]), torch.tensor([[True, False]]), asymmetry)
    of_left, of_right = ({name: float(each.of(face)) for name, each in MEASURES.items()} for face in (left, right))
    assert catalogue.mirrored(of_left) == pytest.approx(of_right)
    assert all(MEASURES[name].limits[0] <= value <= MEASURES[name].limits[1] for name, value in of_left.items())
