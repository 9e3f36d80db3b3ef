"""Feature selection by the Scatter method, which Joutsijoki 2016 names as future work."""

from typing import Any

import numpy as np
from numba import njit
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from cellqc.estimators.training_data import validate_training_data


class ScatterSelection(SelectorMixin, BaseEstimator):
    """Keeps the fraction `share` of the features along which the classes mix least.

    A walk starts at a random sample and repeatedly moves to the nearest unvisited one. For each feature,
    `scores_` is the rate of label changes expected for shuffled labels minus the mean rate over `walks`
    walks.
    """

    def __init__(self, share: float = 0.5, walks: int = 10, random_state: int | None = 0) -> None:
        self.share = share
        self.walks = walks
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> "ScatterSelection":
        X_train, labels, _ = validate_training_data(self, X, y, None)
        rng, sample_count, class_sizes = (
            np.random.default_rng(self.random_state),
            len(labels),
            np.bincount(labels),
        )
        # Rows often come sorted by class, which would make a run of equal values look well separated.
        shuffled_rows = rng.permutation(sample_count)
        starts = rng.integers(sample_count, size=self.walks)
        change_counts = np.array(
            [
                count_label_changes(column, labels[shuffled_rows], starts)
                for column in X_train[shuffled_rows].T
            ]
        )
        chance_rate = 1 - (class_sizes * (class_sizes - 1)).sum() / (sample_count * (sample_count - 1))
        self.scores_ = chance_rate - change_counts / (sample_count - 1)
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        rank = (-self.scores_).argsort(kind="stable").argsort()
        return rank < max(1, round(self.share * len(rank)))


@njit(nogil=True, cache=True)
def count_label_changes(values: np.ndarray, labels: np.ndarray, starts: np.ndarray) -> float:
    """Return the mean number of label changes in walks from `starts`.

    In one dimension the visited samples form an interval, so the next sample is adjacent to one of its
    ends.
    """
    order = np.argsort(values, kind="mergesort")
    sorted_values, sorted_labels = values[order], labels[order]
    change_count = 0
    for start in starts:
        current, lower, upper = start, start - 1, start + 1
        while lower >= 0 or upper < len(sorted_values):
            if upper == len(sorted_values) or (
                lower >= 0
                and sorted_values[current] - sorted_values[lower]
                <= sorted_values[upper] - sorted_values[current]
            ):
                next_index, lower = lower, lower - 1
            else:
                next_index, upper = upper, upper + 1
            change_count += sorted_labels[next_index] != sorted_labels[current]
            current = next_index
    return change_count / len(starts)
