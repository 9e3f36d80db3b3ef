import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics

from cellqc.metrics.calibration import compute_probabilities, fit_inverse_temperature
from cellqc.metrics.classification import compute_binomial_interval, score_predictions
from cellqc.metrics.folds import make_grouped_folds
from cellqc.metrics.thresholds import Aims, compute_min_sample_count, fit_review_thresholds

CLASSES = ["good", "semigood", "bad"]
seeds = st.integers(0, 10_000)


def sample_calibrated_predictions(seed, sample_count, prior=(0, 0, 0), logit_std=3):
    rng = np.random.default_rng(seed)
    probabilities = softmax(rng.normal(prior, logit_std, (sample_count, 3)), axis=1)
    return probabilities, (rng.random((sample_count, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)


@given(seeds)
def test_score_predictions_matches_scikit_learn(seed):
    probabilities, y_true = sample_calibrated_predictions(seed, 60)
    probabilities = softmax(np.log(probabilities).round(), axis=1)
    scores, y_pred = score_predictions(y_true, probabilities), probabilities.argmax(axis=1)
    assert scores.auc == pytest.approx(metrics.roc_auc_score(y_true, probabilities, multi_class="ovr"))
    assert scores.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(y_true, y_pred))
    assert scores.confusion == metrics.confusion_matrix(y_true, y_pred).tolist()


@pytest.mark.parametrize("success_count", [0, 7, 20])
def test_compute_binomial_interval_is_exact_and_ignores_duplicates(success_count):
    outcomes = (np.arange(20) < success_count).astype(float)
    assert compute_binomial_interval(outcomes) == pytest.approx(
        tuple(binomtest(success_count, 20).proportion_ci())
    )
    assert compute_binomial_interval(outcomes.repeat(5), np.arange(20).repeat(5)) == pytest.approx(
        compute_binomial_interval(outcomes), abs=0.01
    )


@given(seeds, st.integers(2, 10))
def test_make_grouped_folds_tests_each_row_once_and_splits_no_group(seed, fold_count):
    rng = np.random.default_rng(seed)
    labels, groups = rng.integers(0, 3, 50), rng.integers(0, 20, 50)
    splits = make_grouped_folds(labels, groups, fold_count, seed)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(50))
    assert all(len(test) and not set(groups[train]) & set(groups[test]) for train, test in splits)


def test_make_grouped_folds_is_stratified():
    labels = np.repeat([0, 1], [40, 5])
    assert [np.bincount(labels[test]).tolist() for _, test in make_grouped_folds(labels, None, 5)] == [
        [8, 1]
    ] * 5


def test_fit_inverse_temperature_recovers_known_value_and_smooths_targets():
    probabilities, y_true = sample_calibrated_predictions(0, 5000)
    assert fit_inverse_temperature(np.log(probabilities) / 4, y_true) == pytest.approx(4, rel=0.05)
    separable_scores = np.eye(2)[[0, 0, 1, 1]]
    assert compute_probabilities(
        separable_scores, fit_inverse_temperature(separable_scores, np.array([0, 0, 1, 1]))
    ).max() == pytest.approx(5 / 6, abs=0.01)


def grade_new_samples(targets, **sampling_options):
    probabilities, y_true = sample_calibrated_predictions(1, 6000, **sampling_options)
    thresholds = fit_review_thresholds(probabilities, probabilities.argmax(axis=1), y_true, CLASSES, targets)
    probabilities, y_true = sample_calibrated_predictions(2, 40_000, **sampling_options)
    y_pred = probabilities.argmax(axis=1)
    return y_true, y_pred, ~thresholds.needs_review(probabilities, y_pred)


def test_fit_review_thresholds_meets_targets_on_new_samples():
    y_true, y_pred, is_accepted = grade_new_samples(Aims())
    assert np.mean(y_pred[is_accepted] == y_true[is_accepted]) > 0.94 and is_accepted.mean() > 0.4


def test_fit_review_thresholds_bounds_error_of_rare_class():
    sampling_options = {"prior": (5, -9, 0), "logit_std": 1.5}
    y_true, y_pred, is_accepted = grade_new_samples(Aims(class_error=1), **sampling_options)
    assert np.mean((is_accepted & (y_pred != y_true))[y_true == 2]) > 0.5
    y_true, y_pred, is_accepted = grade_new_samples(Aims(), **sampling_options)
    assert np.mean((is_accepted & (y_pred != y_true))[y_true == 2]) < 0.08


def test_fit_review_thresholds_bounds_critical_error():
    y_true, y_pred, is_accepted = grade_new_samples(Aims(0.5, 1, ("bad", "good"), 0.005))
    assert (
        np.mean((is_accepted & (y_pred == 0))[y_true == 2])
        < 0.009
        < np.mean((is_accepted & (y_pred == 1))[y_true == 2])
    )


@given(seeds)
def test_fit_review_thresholds_reviews_everything_at_chance_accuracy(seed):
    probabilities, y_true = (
        sample_calibrated_predictions(seed, 200)[0],
        sample_calibrated_predictions(seed + 1, 200)[1],
    )
    y_pred = probabilities.argmax(axis=1)
    assert (
        fit_review_thresholds(probabilities, y_pred, y_true, CLASSES, Aims())
        .needs_review(probabilities, y_pred)
        .all()
    )
    assert compute_min_sample_count(0.05) == 20


def test_fit_review_thresholds_tightens_without_observed_errors():
    probabilities = sample_calibrated_predictions(0, 90)[0]
    y_pred = probabilities.argmax(axis=1)
    review_counts = [
        fit_review_thresholds(
            probabilities, y_pred, y_pred, CLASSES, Aims(feared=("bad", "good"), feared_error=error_rate)
        )
        .needs_review(probabilities, y_pred)
        .sum()
        for error_rate in (0.05, 0.02, 0.005)
    ]
    assert review_counts[0] < review_counts[1] < review_counts[2]
