import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from cellqc.core.errors import InvalidParameterError
from cellqc.metrics.class_merging import make_one_vs_rest_merges, merge_classes
from cellqc.metrics.paired_tests import compute_paired_difference, find_best_method_candidates
from cellqc.metrics.score_curves import compute_reliability_curve, compute_roc_curve


def test_compute_paired_difference_matches_mcnemar_and_paired_t_interval():
    first, second = np.array([[1.0] * 8 + [0, 1, 0], [0.0] * 8 + [1, 1, 0]])
    difference = compute_paired_difference(first, second, np.arange(11))
    assert difference.p_value == pytest.approx(stats.binomtest(8, 9).pvalue)
    assert difference.interval[0] == pytest.approx(stats.ttest_rel(first, second).confidence_interval().low)


def test_compute_paired_difference_ignores_duplicates_within_group():
    first, second = np.random.default_rng(0).random((2, 30)) < [[0.8], [0.6]]
    single = compute_paired_difference(1.0 * first, 1.0 * second, np.arange(30))
    duplicated = compute_paired_difference(
        *(np.repeat(1.0 * correctness, 10) for correctness in (first, second)), np.repeat(np.arange(30), 10)
    )
    assert (duplicated.p_value, *duplicated.interval) == pytest.approx((single.p_value, *single.interval))


def test_find_best_method_candidates_keeps_equal_methods_and_drops_poor_one():
    accuracies = np.array([0.7] * 20 + [0.3])[:, None]
    candidate_masks = [
        find_best_method_candidates(
            1.0 * (np.random.default_rng(seed).random((21, 150)) < accuracies), np.arange(150)
        )
        for seed in range(20)
    ]
    assert np.mean(candidate_masks, axis=0)[:-1].mean() >= 0.9
    assert not np.any(candidate_masks, axis=0)[-1]


@given(st.integers(0, 999))
def test_compute_roc_curve_matches_scikit_learn(seed):
    is_positive, scores = np.arange(30) % 3 == 0, np.random.default_rng(seed).integers(8, size=30)
    np.testing.assert_allclose(
        compute_roc_curve(is_positive, scores),
        metrics.roc_curve(is_positive, scores, drop_intermediate=False)[:2],
    )


def test_compute_reliability_curve_is_diagonal_for_calibrated_probabilities():
    probabilities, uniform_samples = np.random.default_rng(0).random((2, 8000))
    for confidence, accuracy, _ in compute_reliability_curve(
        np.column_stack([1 - probabilities, probabilities]), (uniform_samples < probabilities).astype(int)
    ):
        assert accuracy == pytest.approx(confidence, abs=0.05)


def test_merge_classes_relabels_and_rejects_invalid_merges():
    classes = ["bad", "good", "semigood"]
    labels, merged_classes = merge_classes(
        np.array([0, 1, 2]), classes, make_one_vs_rest_merges("Good", classes)
    )
    assert (labels.tolist(), merged_classes) == ([0, 1, 0], ["not good", "good"])
    for merges in ({"x": ["fine"]}, {"x": classes}, {"x": ["bad"], "y": ["bad"]}):
        with pytest.raises(InvalidParameterError):
            merge_classes(labels, classes, merges)
