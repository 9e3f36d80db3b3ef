"""Class-conditional conformal thresholds, which exclude grades for an image that is sent to review."""

import math

import numpy as np

from cellqc.metrics.thresholds import compute_class_memberships, compute_min_sample_count

# The fraction of a class's reviewed images for which that class may be wrongly excluded.
MISCOVERAGE_RATE = 0.05
# With an unlabeled pool, a class needs only this many labels.
MIN_LABELS_WITH_POOL = 5
# If no miss is allowed, the threshold is this factor times the lowest probability of a true member of the
# class.
_MIN_PROBABILITY_FACTOR = 0.5


def fit_conformal_thresholds(
    probabilities: np.ndarray, y_true: np.ndarray, is_reviewed: np.ndarray
) -> np.ndarray:
    """Return for each class the probability below which it is excluded, or 0 if it has too few labels.

    `probabilities` are out-of-fold. An unlabeled row (negative `y_true`) counts toward each class by its
    probability. Most misses occur where `is_reviewed` is true, so the miss budget is a fraction of those
    rows only.
    """
    memberships, thresholds = (
        compute_class_memberships(probabilities, y_true),
        np.zeros(probabilities.shape[1]),
    )
    has_pool = (y_true < 0).any()
    for class_index in range(len(thresholds)):
        true_class_probabilities = np.sort(probabilities[y_true == class_index, class_index])
        if len(true_class_probabilities) < (
            MIN_LABELS_WITH_POOL if has_pool else compute_min_sample_count(MISCOVERAGE_RATE) - 1
        ):
            continue
        allowed_miss_count = math.floor(
            MISCOVERAGE_RATE * (np.sum(is_reviewed & (y_true == class_index)) + 1)
        )
        thresholds[class_index] = (
            true_class_probabilities[allowed_miss_count - 1]
            if allowed_miss_count
            else _MIN_PROBABILITY_FACTOR * true_class_probabilities[0]
        )
        if has_pool:
            order = np.argsort(probabilities[:, class_index])
            exceeds_budget = (
                np.cumsum(memberships[order, class_index])
                > MISCOVERAGE_RATE * memberships[is_reviewed, class_index].sum()
            )
            thresholds[class_index] = min(
                thresholds[class_index], probabilities[order[np.argmax(exceeds_budget)], class_index]
            )
    return thresholds
