import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import linear_model
from sklearn.datasets import make_blobs
from sklearn.manifold import trustworthiness
from sklearn.metrics import cohen_kappa_score
from sklearn.metrics.pairwise import rbf_kernel

from cellqc.estimators import projection
from cellqc.estimators.active_learning import select_query_batch
from cellqc.estimators.balanced import BalancedSelfTraining
from cellqc.estimators.embedding import Embedder
from cellqc.estimators.ridge import LeaveOneOutRidge
from cellqc.estimators.semi_supervised import UNLABELED
from cellqc.metrics.agreement import compute_pairwise_agreements

NO_ROWS = np.zeros(0, dtype=int)


def make_embedded_blobs(class_sizes, cluster_std, seed=0, feature_count=40):
    X, y_true = make_blobs(class_sizes, n_features=feature_count, cluster_std=cluster_std, random_state=seed)
    return Embedder().fit_transform(X.astype(np.float32)), y_true


def label_first_rows(y_true, labels_per_class):
    labels = np.full(len(y_true), UNLABELED)
    for label in np.unique(y_true):
        labels[np.flatnonzero(y_true == label)[:labels_per_class]] = label
    return labels


def test_embedder_kernel_features_reproduce_centered_rbf_kernel():
    embedding, _ = make_embedded_blobs([30, 30], 5)
    centering = np.eye(60) - 1 / 60
    expected = centering @ rbf_kernel(embedding.points, gamma=1) @ centering + 1
    np.testing.assert_allclose(embedding.kernel_features @ embedding.kernel_features.T, expected, atol=1e-3)


@given(st.integers(0, 99))
def test_leave_one_out_ridge_matches_refits(seed):
    rng = np.random.default_rng(seed)
    X, targets, weights = rng.normal(size=(8, 5)), rng.normal(size=(8, 2)), rng.uniform(0.1, 1, 8)
    leave_one_out_scores = LeaveOneOutRidge(X, weights, 0.3).solve(targets)[1]
    is_training = np.arange(8) != seed % 8
    refit = linear_model.Ridge(0.3, fit_intercept=False).fit(
        X[is_training], targets[is_training], weights[is_training]
    )
    np.testing.assert_allclose(leave_one_out_scores[~is_training], refit.predict(X[~is_training]), atol=1e-9)


def test_balanced_self_training_beats_supervised_on_clusters():
    embedding, y_true = make_embedded_blobs([80] * 4, 14)
    labels = label_first_rows(y_true, 2)
    supervised, semi_supervised = (
        BalancedSelfTraining(passes).fit(embedding.kernel_features, labels, embedding.neighbor_indices)
        for passes in (0, 5)
    )
    assert (
        np.mean(semi_supervised.transduction_ == y_true) > np.mean(supervised.transduction_ == y_true) + 0.1
    )
    assert (semi_supervised.pseudo_labels_[labels != UNLABELED] == UNLABELED).all()


def test_balanced_self_training_preserves_class_imbalance():
    embedding, y_true = make_embedded_blobs([300, 40, 15], 6)
    classifier = BalancedSelfTraining().fit(
        embedding.kernel_features, label_first_rows(y_true, 3), embedding.neighbor_indices
    )
    assert np.mean(classifier.transduction_ == y_true) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_select_query_batch_finds_rare_class_in_first_batch(seed):
    embedding, y_true = make_embedded_blobs([300, 200, 100, 4], 5, seed)
    queries = select_query_batch(embedding, NO_ROWS, np.arange(len(y_true)), NO_ROWS, seed=seed)
    assert {y_true[query.row] for query in queries} == {0, 1, 2, 3}


@given(st.integers(0, 30), st.integers(0, 10), st.integers(1, 25))
def test_select_query_batch_fills_batch_without_repeats(available_count, check_count, batch_size):
    embedding, _ = make_embedded_blobs([25, 25], 5, feature_count=3)
    seen_rows, available_rows, check_rows = (
        np.arange(45, 50),
        np.arange(available_count),
        np.arange(30, 30 + check_count),
    )
    queries = select_query_batch(embedding, seen_rows, available_rows, check_rows, np.ones(50), batch_size)
    assert (
        len({query.row for query in queries})
        == len(queries)
        == min(batch_size, available_count + check_count)
    )
    queried_check_rows = [query.row for query in queries if query.reason == "check"]
    assert queried_check_rows == check_rows[: len(queried_check_rows)].tolist()
    assert {query.row for query in queries if query.reason != "check"} <= set(available_rows)


@pytest.mark.parametrize("X", [np.ones((12, 4)), np.eye(2), np.arange(12.0)[:, None]])
def test_embedder_handles_degenerate_features(X):
    embedding = Embedder().fit_transform(X.astype(np.float32))
    labels = np.r_[0, 1, [UNLABELED] * (len(X) - 2)].astype(int)
    classifier = BalancedSelfTraining().fit(embedding.kernel_features, labels, embedding.neighbor_indices)
    assert np.isfinite(classifier.predict_proba(embedding.kernel_features)).all()
    assert len(select_query_batch(embedding, NO_ROWS, np.arange(len(X)), NO_ROWS)) == len(X)
    assert projection.project_to_2d(embedding.points).shape == (len(X), 2)


def test_project_to_2d_preserves_neighborhoods(monkeypatch):
    monkeypatch.setattr(projection, "MAX_TSNE_SAMPLES", 60)
    embedding, _ = make_embedded_blobs([30] * 5, 3)
    assert trustworthiness(embedding.points, projection.project_to_2d(embedding.points)) > 0.9


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abc")), min_size=1))
def test_compute_pairwise_agreements_matches_scikit_learn(pairs):
    first, second = zip(*pairs, strict=True)
    [agreement] = compute_pairwise_agreements(
        {"Ann": dict(enumerate(first)), "Bo": dict(enumerate(second)), "Cy": {-1: "a"}}
    )
    assert agreement.kappa == (
        pytest.approx(cohen_kappa_score(first, second)) if len({*first, *second}) > 1 else None
    )
