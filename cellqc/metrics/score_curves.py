"""ROC and reliability curves from out-of-fold class scores."""

import numpy as np

from cellqc.metrics.calibration import compute_probabilities, fit_inverse_temperature
from cellqc.metrics.folds import make_grouped_folds

MAX_CALIBRATION_BINS = 8
MIN_SAMPLES_PER_BIN = 25


def normalize_scores(scores: np.ndarray) -> np.ndarray:
    """Apply a softmax so that scores can be ranked across samples. Its temperature does not use labels."""
    return compute_probabilities(scores, 4 / (float(np.ptp(scores, axis=1).mean()) or 1.0))


def compute_roc_curve(is_positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the false and true positive rates, from (0, 0) through each distinct score."""
    threshold_indices = np.unique(-scores, return_inverse=True)[1]
    false_positive_rates, true_positive_rates = (
        np.cumsum([0, *np.bincount(threshold_indices, class_mask)]) / class_mask.sum()
        for class_mask in (~is_positive, is_positive)
    )
    return false_positive_rates, true_positive_rates


def cross_calibrate(scores: np.ndarray, y_true: np.ndarray, groups: np.ndarray, seed: int = 0) -> np.ndarray:
    """Convert `scores` to probabilities, each fold with a temperature fitted on the other folds."""
    probabilities = np.empty(scores.shape)
    for train, test in make_grouped_folds(y_true, groups, seed=seed):
        probabilities[test] = compute_probabilities(
            scores[test], fit_inverse_temperature(scores[train], y_true[train])
        )
    return probabilities


def compute_reliability_curve(
    probabilities: np.ndarray, y_true: np.ndarray
) -> list[tuple[float, float, int]]:
    """Return (mean confidence, accuracy, sample count) for quantile bins. Equal confidences share a bin."""
    confidence, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == y_true
    bin_count = int(np.clip(len(y_true) // MIN_SAMPLES_PER_BIN, 1, MAX_CALIBRATION_BINS))
    bin_indices = np.searchsorted(np.quantile(confidence, np.arange(1, bin_count) / bin_count), confidence)
    bin_masks = [bin_indices == bin_index for bin_index in np.unique(bin_indices)]
    return [
        (float(confidence[bin_mask].mean()), float(is_correct[bin_mask].mean()), int(bin_mask.sum()))
        for bin_mask in bin_masks
    ]
