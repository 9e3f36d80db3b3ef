import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator

from cellqc.core.errors import InvalidParameterError
from cellqc.papers.piro.unn import UniversalNeighbours, compute_boosting_step


def make_blobs(seed, sample_count=60, class_count=3):
    rng = np.random.default_rng(seed)
    labels = np.arange(sample_count) % class_count
    return rng.normal(size=(sample_count, 4)) + 1.5 * np.eye(4)[labels], labels


def compute_edge_matrix(X, signs, neighbor_count):
    """Return the paper's matrix r: rows are samples, and columns are the neighbors that vote on them."""
    distances = cdist(X, X, "cityblock") + np.diag(np.full(len(X), np.inf))
    return (distances.argsort(axis=1).argsort(axis=1) < neighbor_count) * np.outer(signs, signs)


@given(st.integers(0, 999))
@settings(max_examples=8)
def test_unn_takes_best_brute_force_step_in_every_round(seed):
    X, labels = make_blobs(seed)
    classifier = UniversalNeighbours(5, standardise=False).fit(X, labels)
    for class_index, risks in enumerate(classifier.risks_):
        edge_matrix = compute_edge_matrix(X, np.where(labels == class_index, 1, -1), 5)
        assert risks[0] == 1 and (np.diff(risks) <= 0).all()
        assert risks[-1] == pytest.approx(np.exp(-edge_matrix @ classifier.alphas_[:, class_index]).mean())
    alphas = np.zeros(len(X))
    for rounds in range(1, 6):
        weights = np.exp(-edge_matrix @ alphas)
        agreeing_weight, opposing_weight = weights @ (edge_matrix > 0), weights @ (edge_matrix < 0)
        steps = 0.5 * np.log((agreeing_weight + 1 / len(X)) / (opposing_weight + 1 / len(X)))
        min_risk = min(np.mean(weights * np.exp(-step * edge_matrix[:, j])) for j, step in enumerate(steps))
        truncated = UniversalNeighbours(5, rounds=rounds, standardise=False).fit(X, labels)
        alphas = truncated.alphas_[:, -1]
        assert np.exp(-edge_matrix @ alphas).mean() == pytest.approx(min_risk)


@given(st.floats(0.01, 50), st.floats(0.01, 50))
def test_compute_boosting_step_without_smoothing_solves_step_condition(agreeing_weight, opposing_weight):
    step, _ = compute_boosting_step(agreeing_weight, opposing_weight, 0.0)
    assert agreeing_weight * np.exp(-step) == pytest.approx(opposing_weight * np.exp(step))


@pytest.mark.parametrize("alpha", [1, 0])
def test_unn_with_equal_coefficients_matches_nearest_neighbors(alpha):
    X, labels = make_blobs(0, class_count=2)
    queries, _ = make_blobs(1)
    classifier = UniversalNeighbours(7, standardise=False).fit(X, labels)
    classifier.alphas_[:] = alpha
    reference = KNeighborsClassifier(7, metric="cityblock").fit(X, labels)
    assert np.array_equal(classifier.predict(queries), reference.predict(queries))


def test_unn_pruning_keeps_strongest_prototypes_and_accuracy():
    (X, labels), (queries, y_true) = make_blobs(0, 600), make_blobs(1, 600)
    unpruned, pruned = (UniversalNeighbours(keep=keep).fit(X, labels) for keep in (1, 0.25))
    strength = pruned.alphas_.max(axis=1)
    assert len(pruned.points_) == 150
    assert strength[pruned.prototypes_].min() >= np.delete(strength, pruned.prototypes_).max()
    assert pruned.score(queries, y_true) > unpruned.score(queries, y_true) - 0.05 > 0.6


def test_unn_pruning_keeps_every_class():
    X, labels = make_blobs(0)
    assert set(labels[UniversalNeighbours(keep=0.01).fit(X, labels).prototypes_]) == {0, 1, 2}


@pytest.mark.parametrize("invalid_params", [{"keep": 0}, {"keep": 2}, {"neighbours": 0}])
def test_unn_rejects_invalid_parameters(invalid_params):
    with pytest.raises(InvalidParameterError):
        UniversalNeighbours(**invalid_params).fit(*make_blobs(0))


def test_unn_passes_estimator_checks():
    check_estimator(UniversalNeighbours(), on_skip=None)
