"""scikit-learn's counterparts of the differentiable heads. A label is 1, 0, or -1 for neither."""

from collections.abc import Iterable

import numpy as np
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from facenet3d.models.soft_tree import SoftTrees
from facenet3d.models.svm import SHARPNESS, KernelSVM

# An SVC's cost grows with the square of its samples. It gets every positive up to this many, and random negatives.
_SVC_POSITIVES, _SVC_NEGATIVES = 4_000, 30_000
_PRUNINGS = (3e-5, 1e-4, 4e-4)


def mean_average_precision(scores: np.ndarray, labels: np.ndarray) -> float:
    """Over the models (N, M) that have positives and negatives."""
    each = [
        average_precision_score(label[label >= 0], score[label >= 0])
        for score, label in zip(scores.T, labels.T, strict=True)
        if (label == 1).any() and (label == 0).any()
    ]
    return float(np.mean(each)) if each else float("nan")


def _by_svc(features: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)
    positives, negatives = (rng.permutation(np.flatnonzero(labels == kind)) for kind in (1, 0))
    chosen = np.concatenate([positives[:_SVC_POSITIVES], negatives[:_SVC_NEGATIVES]])
    gamma = SHARPNESS / features.shape[1]
    svc = make_pipeline(StandardScaler(), SVC(C=3, gamma=gamma, class_weight="balanced", cache_size=1000))
    return svc.fit(features[chosen], labels[chosen]).decision_function(queries)


def _by_tree(features: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    tree = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=10, class_weight="balanced", random_state=0)
    pruned = GridSearchCV(tree, {"ccp_alpha": _PRUNINGS}, scoring="average_precision", cv=2)
    return pruned.fit(features[labels >= 0], labels[labels >= 0]).predict_proba(queries)[:, 1]


#: Each baseline with the kind of head that it stands beside.
CLASSIFIERS = {"svc": (KernelSVM, _by_svc), "tree": (SoftTrees, _by_tree)}


def baselines_for(head: object, wanted: Iterable[str]) -> list[str]:
    return [name for name in wanted if name in CLASSIFIERS and isinstance(head, CLASSIFIERS[name][0])]


def classifier_scores(name: str, features: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The scores (Q, M) of a classifier fitted for each model."""

    def scores(own: np.ndarray) -> np.ndarray:
        if min(positives := (own == 1).sum(), negatives := (own == 0).sum()) < 3:
            return np.full(len(queries), float(positives > negatives))
        return CLASSIFIERS[name][1](features, own, queries)

    return np.stack([scores(each) for each in labels.T], 1)
