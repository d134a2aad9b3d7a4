"""The thesis's operators, heads, planes and rankers, each against its definition or its library counterpart."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from scipy.stats import spearmanr
from shapes import batch, rotation, seeds, sphere, tensor

from facenet3d.evaluation.baselines.classifiers import classifier_scores, mean_average_precision
from facenet3d.evaluation.baselines.regressors import REGRESSORS
from facenet3d.geometry.clouds import even_cloud
from facenet3d.geometry.transforms import generalised_procrustes, procrustes
from facenet3d.geometry.windows import ball, hamming, window_sums
from facenet3d.models.soft_tree import SoftTrees
from facenet3d.models.svm import KernelSVM
from facenet3d.stages import LinearRegression, RankBoost, RankNet, SVMRegression
from facenet3d.stages.midplane.fitting import Evidence, fit_plane
from facenet3d.stages.midplane.learning import ransac
from facenet3d.stages.ranking.cross_validation import cross_validated, folds_of
from facenet3d.stages.ranking.selection import best_first
from facenet3d.stages.regions import operators, signatures
from facenet3d.stages.regions.components import components_of

GRID_RANKERS = {"linear": LinearRegression, "svr": SVMRegression, "ranknet": RankNet, "rankboost": RankBoost}


@pytest.mark.parametrize("window", [ball, hamming])
@settings(max_examples=15)
@given(seed=seeds)
def test_window_sums_equal_the_sums_over_all_pairs(device, window, seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 400)
    points, values = rng.normal(300, 9, (2, count, 3)).astype("f4"), rng.random((2, count, 2))
    shares = np.linalg.norm(points[:, :, None] - points[:, None], axis=3)[:, :, None] / np.array([4, 11])[:, None]
    weights = (shares <= 1) * (0.54 + 0.46 * np.cos(np.pi * shares) if window is hamming else 1)
    found = window_sums(tensor(points, device), tensor(values, device), (4, 11), window).cpu()
    assert np.isclose(found, weights @ values[:, None], atol=2e-3).mean() > 0.995


def test_the_operators_name_each_kind_of_surface():
    kappas = {"peak": (-0.1, -0.1), "pit": (0.1, 0.1), "ridge": (0, -0.1), "valley": (0.1, 0), "plane": (0, 0)}
    kappas |= {"minimal": (0.1, -0.1), "saddle ridge": (0.05, -0.2), "saddle valley": (0.2, -0.05)}
    one, two = torch.tensor(list(kappas.values())).double().T
    mean, gaussian = (one + two) / 2, one * two
    assert [operators.BESL_JAIN[k] for k in operators.besl_jain(mean, gaussian)] == list(kappas)
    assert operators.shape_index(mean, gaussian)[:6].tolist() == pytest.approx([1, 0, 0.75, 0.25, 0.5, 0.5])
    assert operators.curvedness(mean, gaussian).tolist() == pytest.approx(((one**2 + two**2) / 2).sqrt().tolist())


def test_a_cloud_has_its_spacing_whatever_the_triangles_and_the_batch(device):
    cloud = even_cloud(batch([sphere(20, 3), sphere(20, 5), sphere(9, 3)], device), 2.0)
    counts = (cloud.area > 0).sum(1).tolist()
    assert counts[0] == pytest.approx(counts[1], rel=0.05) and cloud.area[1].sum().item() == pytest.approx(
        1600 * np.pi, rel=0.01
    )
    torch.testing.assert_close(cloud.points[2, : counts[2]], even_cloud(batch([sphere(9, 3)], device), 2.0).points[0])


def test_a_ball_is_all_peak_and_its_caps_are_two_components(device):
    sheet = signatures.PointSample.of(batch([sphere(20, 4)], device))
    assert signatures.histograms(sheet).view(-1, 3, 8)[:, [0, 2], -1].mean() > 0.95
    assert (signatures.smoothed_curvatures(sheet)[0, :, 0].sinh() / 17).mean().item() == pytest.approx(
        -1 / 20, rel=0.05
    )
    z = sheet.cloud.points[..., 2]
    found = components_of(sheet, torch.stack([(z > 14) | (z < -17), z > 99], 1))
    assert (found.count[0] > 0).sum(1).tolist() == [2, 0]
    np.testing.assert_allclose(found.centre[0, 0, :2].cpu(), [[0, 0, 17], [0, 0, -18.5]], atol=0.5)


@pytest.mark.parametrize(
    ("baseline", "make"), [("svc", lambda: KernelSVM(4, 1, 32)), ("tree", lambda: SoftTrees(4, 1, 4))]
)
def test_a_head_matches_scikit_learn_is_calibrated_and_passes_gradients(baseline, make):
    torch.manual_seed(0)
    features = torch.randn(4000, 4)
    labels = (features[:, :2].norm(dim=1, keepdim=True) + 0.2 * torch.randn(4000, 1) < 1.18).float()
    head, learnt, weights = make(), (features[:2000], labels[:2000]), torch.full((2000, 1), 1 / 2000)
    head.prepare(*learnt)
    optimiser = torch.optim.Adam(head.parameters(), 0.05)
    for _ in range(300):
        optimiser.zero_grad()
        head.loss(*learnt, weights).backward()
        optimiser.step()
    head.calibrate(*learnt, weights)
    scores = head.probability(tested := features[2000:].requires_grad_())
    theirs = classifier_scores(baseline, *(each.numpy() for each in learnt), features[2000:].numpy())
    assert (
        mean_average_precision(scores.detach().numpy(), labels[2000:].numpy())
        > mean_average_precision(theirs, labels[2000:].numpy()) - 0.02
    )
    assert labels[2000:][(scores > 0.6) & (scores < 0.9)].mean().item() == pytest.approx(0.77, abs=0.1)
    gradient = torch.autograd.grad(scores.sum(), tested)[0].abs().mean(0)
    assert gradient[:2].min() > 2 * gradient[2:].max()


@given(seed=seeds)
def test_ransac_finds_the_plane_among_false_components(device, seed):
    rng, turn = np.random.default_rng(seed), rotation(seed)
    singles = np.vstack([[[0, 0.2, 0.1], [0, -0.9, 0], [0, -0.1, 0.3]], rng.uniform(0.3, 1, (2, 3))])
    right = np.array([[-0.2, 0.2, 0], [-0.5, 0.2, -0.1], [0.3, 0.5, -0.4]])
    left = right * [-1, 1, 1] + [[0, 0, 0], [0, 0, 0], [0.2, 0.4, 0]]
    singles, right, left = (tensor([each @ turn.T + turn[:, 0]], device) for each in (singles, right, left))
    evidence = Evidence.of(singles, torch.ones_like(singles[..., 0]), (right, left), torch.ones_like(right[..., 0]))
    plane = ransac(evidence, 0.06)
    np.testing.assert_allclose((plane.normal[0] * plane.offset).cpu(), turn[:, 0], atol=2e-3)
    assert fit_plane(evidence.weighted(torch.arange(8, device=device)[None] < 2)).offset.isnan()


@given(seed=seeds)
def test_generalised_procrustes_recovers_the_common_shape(seed):
    rng = np.random.default_rng(seed)
    shape = rng.normal(size=(12, 3))
    shapes = [
        (shape + rng.normal(0, 0.05, shape.shape)) @ rotation(seed + k) * rng.uniform(0.5, 2) + k for k in range(30)
    ]
    mean = generalised_procrustes(tensor(shapes))
    assert (procrustes(mean, tensor(shape))(mean) - tensor(shape)).norm(dim=1).mean() < 0.03


@pytest.fixture(scope="module")
def ranked():
    """Features 7, 130 and 399 each hold a part of the order, and 8 repeats 7."""
    random = torch.Generator().manual_seed(0)
    features = torch.randn(160, 414, generator=random).mul(0.4).exp()
    features[:, 8] = features[:, 7] * (1 + 0.01 * torch.randn(160, generator=random))
    return features, features[:, [7, 130, 399]].log().sum(1) + 0.1 * torch.randn(160, generator=random)


def test_best_first_takes_the_telling_features_and_not_their_twins(ranked):
    assert set(best_first(*ranked, 3)) in ({7, 130, 399}, {8, 130, 399})


@pytest.mark.parametrize("name", GRID_RANKERS)
def test_a_ranker_learns_the_order_and_passes_gradients(ranked, name):
    features, severity = ranked
    (ranker := GRID_RANKERS[name](5)).fit(features[:100], severity[:100])
    scores = ranker(tested := features[100:].clone().requires_grad_())
    assert spearmanr(scores.detach(), severity[100:]).statistic > 0.88
    assert torch.autograd.grad(scores.sum(), tested)[0][:, 130].mean() > 0.01


@pytest.mark.parametrize("count", [5, 400])
@pytest.mark.parametrize("name", REGRESSORS)
def test_the_regressions_give_scikit_learns_scores(ranked, name, count):
    rankers = GRID_RANKERS[name](count), REGRESSORS[name](count)
    for ranker in rankers:
        ranker.fit(ranked[0][:40], ranked[1][:40])
    torch.testing.assert_close(*(ranker(ranked[0][40:]) for ranker in rankers), atol=0.03, rtol=0)


def test_selection_inside_the_folds_finds_no_order_in_noise(ranked):
    features, noise = ranked[0][:40], torch.randn(40, generator=torch.Generator().manual_seed(1))
    subjects, peeked = [str(k // 2) for k in range(40)], best_first(features, noise, 5)

    def correlation(chosen):
        def fitted(*learnt):
            (ranker := GRID_RANKERS["linear"](5)).fit(*learnt, chosen)
            return ranker

        return spearmanr(cross_validated(fitted, features, noise, subjects), noise).statistic

    assert correlation(None) < 0.3 < 0.55 < correlation(peeked)
    assert torch.equal(*folds_of(subjects, noise).view(-1, 2).T)
