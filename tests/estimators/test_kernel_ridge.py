import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from cellqc.estimators.block_scaling import BlockScaler
from cellqc.estimators.kernel_ridge import (
    BlockKernelRidge,
    compute_inverse_cholesky,
    iter_leave_group_out_scores,
)


def test_block_kernel_ridge_and_scaler_pass_estimator_checks():
    check_estimator(BlockKernelRidge(), on_skip=None)
    check_estimator(BlockScaler(), on_skip=None)


def test_block_kernel_ridge_matches_scikit_learn_at_fixed_hyperparameters():
    X, y = make_blobs(60, 5, centers=3, cluster_std=4, random_state=0)
    label_weights = np.resize([1, 0.2], 50)
    classifier = BlockKernelRidge(gamma=0.3, ridge=0.1).fit(X[:50], y[:50], label_weights=label_weights)
    scaled = StandardScaler().fit(X[:50]).transform(X)
    gram = rbf_kernel(scaled, scaled[:50], gamma=0.3 / 5) + 1
    reference = KernelRidge(alpha=0.1, kernel="precomputed").fit(
        gram[:50], np.eye(3)[y[:50]] * 2 - 1, label_weights
    )
    np.testing.assert_allclose(classifier.decision_function(X[50:]), reference.predict(gram[50:]), atol=1e-8)


@given(st.integers(0, 1000))
def test_iter_leave_group_out_scores_matches_refits(seed):
    rng = np.random.default_rng(seed)
    gram, targets, groups = (
        rbf_kernel(rng.normal(size=(20, 3))) + 1,
        rng.normal(size=(20, 2)),
        rng.integers(0, 8, 20),
    )
    (scores,) = iter_leave_group_out_scores(gram, targets, groups, (0.05,))
    for group in set(groups):
        is_training, is_held_out = groups != group, groups == group
        refit = KernelRidge(alpha=0.05, kernel="precomputed").fit(
            gram[is_training][:, is_training], targets[is_training]
        )
        np.testing.assert_allclose(
            scores[is_held_out], refit.predict(gram[is_held_out][:, is_training]), atol=1e-7
        )


def test_block_kernel_ridge_nystroem_approximates_exact_fit_and_keeps_rare_class():
    X, y = make_blobs([400, 400, 6], 6, cluster_std=2, random_state=1)
    exact, approximate = (
        BlockKernelRidge(most_centres=center_count).fit(X, y) for center_count in (4000, 90)
    )
    assert np.mean(exact.predict(X) == approximate.predict(X)) > 0.99
    assert np.sum(y[approximate.center_rows_] == 2) == 6


def test_block_scaler_variance_follows_weight_not_width():
    X = np.random.default_rng(0).normal(size=(200, 43)) * np.arange(1, 44)
    X[:, 41:] = 7
    blocks = (("wide/a", 30), ("wide/b", 10), ("narrow", 2), ("constant", 1))
    variance = BlockScaler(blocks, {"wide": 3}).fit_transform(X).var(axis=0)
    np.testing.assert_allclose(
        [variance[:30].sum(), variance[30:40].sum(), variance[40:].sum()], [3 / 8, 3 / 8, 1 / 4]
    )


@pytest.mark.parametrize("size", [1, 64, 65, 301])
def test_compute_inverse_cholesky_matches_lapack(size):
    points = np.random.default_rng(size).normal(size=size)
    system = np.exp(-0.2 * (points - points[:, None]) ** 2) + 1 + 0.003 * np.eye(size)
    assert compute_inverse_cholesky(system) == pytest.approx(
        np.linalg.inv(np.linalg.cholesky(system)).T, abs=1e-6
    )
