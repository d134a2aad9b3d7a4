"""scikit-learn's counterparts of the differentiable heads. A label is 1, 0, or -1 for neither."""

import numpy as np
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from facenet3d.models.svm import SHARPNESS

#: Each baseline, and the region variant whose head it stands beside.
CLASSIFIERS = {"svc": "histograms", "tree": "hamming"}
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


def _scores(name: str, features: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)
    positives, negatives = (rng.permutation(np.flatnonzero(labels == kind)) for kind in (1, 0))
    if min(len(positives), len(negatives)) < 3:
        return np.full(len(queries), float(len(positives) > len(negatives)))
    if name == "svc":
        chosen = np.concatenate([positives[:_SVC_POSITIVES], negatives[:_SVC_NEGATIVES]])
        gamma = SHARPNESS / features.shape[1]
        svc = make_pipeline(StandardScaler(), SVC(C=3, gamma=gamma, class_weight="balanced", cache_size=1000))
        return svc.fit(features[chosen], labels[chosen]).decision_function(queries)
    tree = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=10, class_weight="balanced", random_state=0)
    pruned = GridSearchCV(tree, {"ccp_alpha": _PRUNINGS}, scoring="average_precision", cv=2)
    return pruned.fit(features[labels >= 0], labels[labels >= 0]).predict_proba(queries)[:, 1]


def classifier_scores(name: str, features: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The scores (Q, M) of a classifier fitted for each model."""
    return np.stack([_scores(name, features, each, queries) for each in labels.T], 1)
