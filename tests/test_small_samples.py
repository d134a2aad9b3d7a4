"""Intervals and tests hold their stated rates with few subjects, in seeded simulations."""

from itertools import permutations, product

import numpy as np
import pytest
import torch
from scipy import stats

from facenet3d.evaluation.agreement import Agreement
from facenet3d.studies import shapes
from facenet3d.studies.estimates import (
    correlation_estimate,
    friedman_p,
    kendall,
    mean_estimate,
    pearson,
    share_estimate,
    spearman,
)

DRAWS = 1000


def coverage(estimates, true):
    return np.mean([each["low"] <= true <= each["high"] for each in estimates])


@pytest.mark.parametrize("subjects", [3, 5, 10])
def test_a_means_interval_holds_it_19_times_in_20(subjects):
    draws = np.random.default_rng(0).normal(2, 3, (DRAWS, subjects))
    assert coverage(map(mean_estimate, draws), 2) == pytest.approx(0.95, abs=0.02)


def test_a_subjects_further_scans_do_not_narrow_an_interval():
    values = np.random.default_rng(0).normal(size=6)
    assert mean_estimate(values.repeat(3), np.arange(6).repeat(3)) == pytest.approx(mean_estimate(values))


@pytest.mark.parametrize("subjects", [5, 10])
@pytest.mark.parametrize(
    ("statistic", "true"),
    [(pearson, 0.7), (spearman, 6 / np.pi * np.arcsin(0.35)), (kendall, 2 / np.pi * np.arcsin(0.7))],
)
def test_a_correlations_interval_holds_it(subjects, statistic, true):
    draws = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], (DRAWS // 2, subjects))
    assert (
        0.92
        < coverage((correlation_estimate(statistic, *each.T) for each in draws), true)
        <= (0.98 if subjects > 5 else 1)
    )


def test_five_successes_in_five_are_no_certainty():
    assert share_estimate([True] * 5) == pytest.approx({"value": 1, "low": 0.025 ** (1 / 5), "high": 1, "n": 5})


@pytest.mark.parametrize("subjects", [3, 10])
def test_the_limits_of_agreement_hold_19_new_differences_in_20(subjects):
    limits = [Agreement.of("", each, subjects) for each in np.random.default_rng(0).normal(size=(DRAWS, subjects, 2))]
    inside = np.diff(stats.norm.cdf([[each.lower_limit, each.upper_limit] for each in limits], scale=2**0.5))
    assert inside.mean() == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("controls", [5, 30])
def test_normal_values_pass_a_z_of_2_as_often_as_they_should(controls):
    values = torch.randn(controls + 1, 20_000, generator=torch.Generator().manual_seed(0))
    beyond = (shapes.z_scores(values, torch.tensor([*range(controls), -1]), 4).abs() > 2).float().mean(1)
    assert beyond[[0, -1]].tolist() == pytest.approx([0.0455] * 2, abs=0.006)


def test_a_control_subject_has_no_say_on_its_own_scans():
    values = torch.tensor([[1.0], [2], [4], [torch.nan], [9], [9]])
    found = shapes.z_scores(values, torch.tensor([0, 1, 2, 3, 4, 4]), 3)[:, 0]
    t = (9 - 7 / 3) / np.std([1, 2, 4], ddof=1) / (4 / 3) ** 0.5
    assert found[4:].tolist() == pytest.approx([stats.norm.ppf(stats.t.cdf(t, 2))] * 2, rel=1e-4) and found[3].isnan()


def test_friedmans_test_is_exact():
    assert friedman_p(np.array([[1, 2]] * 5)) == 0.0625
    scores = np.array([[1, 2, 3], [1, 1, 4], [2, 1, 5], [1, 3, 3]])
    every = [stats.friedmanchisquare(*np.transpose(each)).statistic for each in product(*map(permutations, scores))]
    assert friedman_p(scores) == pytest.approx(np.mean(np.array(every) >= every[0] - 1e-9))
    many = np.random.default_rng(0).integers(1, 5, (80, 4))
    assert friedman_p(many) == pytest.approx(stats.friedmanchisquare(*many.T).pvalue, abs=0.03)
    assert spearman(*many.T[:2]) == pytest.approx(stats.spearmanr(*many.T[:2]).statistic)
