"""Confidence thresholds for automatic grading, fitted on out-of-fold probabilities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cellqc.core.errors import InvalidParameterError

MIN_CONFIDENCE = 0.5


@dataclass(frozen=True)
class Aims:
    """Targets for automatic grading. `feared` is the critical error, as (true class, predicted class)."""

    accuracy: float = 0.95
    class_error: float = 0.05
    feared: tuple[str, str] | None = None
    feared_error: float = 0.05

    def __post_init__(self) -> None:
        if not (0 <= self.accuracy < 1 and 0 < self.class_error <= 1 and 0 < self.feared_error <= 1):
            raise InvalidParameterError("The aims must be fractions between 0 and 1.")


def compute_min_sample_count(error_rate: float) -> int:
    """Return the smallest sample count in which one error is expected at `error_rate`."""
    return math.ceil(1 / error_rate - 1e-9)


@dataclass(frozen=True, eq=False)
class ReviewThresholds:
    min_confidence: float
    # Indexed by [rival class, predicted class]: a prediction needs review once the rival's probability
    # reaches this.
    rival_thresholds: np.ndarray

    def needs_review(self, probabilities: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        confidence = probabilities[np.arange(len(y_pred)), y_pred]
        return (confidence < self.min_confidence) | (probabilities >= self.rival_thresholds.T[y_pred]).any(
            axis=1
        )


def compute_class_memberships(probabilities: np.ndarray, y_true: np.ndarray) -> np.ndarray:
    """Return each row's class weights: one-hot for a labeled row, its probabilities for an unlabeled one."""
    return np.where(y_true[:, None] < 0, probabilities, y_true[:, None] == np.arange(probabilities.shape[1]))


def fit_review_thresholds(
    probabilities: np.ndarray, y_pred: np.ndarray, y_true: np.ndarray, classes: Sequence[str], targets: Aims
) -> ReviewThresholds:
    """Return the most permissive thresholds at which the out-of-fold predictions meet `targets`.

    A row with a negative `y_true` is unlabeled, and contributes its expected error under `probabilities`.
    """
    rival_thresholds, memberships = (
        np.full((len(classes), len(classes)), np.inf),
        compute_class_memberships(probabilities, y_true),
    )
    for class_index in range(len(classes)):
        rival_thresholds[class_index] = _fit_rival_threshold(
            probabilities[:, class_index],
            memberships[:, class_index],
            y_pred != class_index,
            targets.class_error,
        )
    if targets.feared and set(targets.feared) <= set(classes):
        class_index, grade_index = map(classes.index, targets.feared)
        class_memberships, is_predicted_grade = memberships[:, class_index], y_pred == grade_index
        candidate_thresholds = [
            rival_thresholds[class_index, grade_index],
            _fit_rival_threshold(
                probabilities[:, class_index], class_memberships, is_predicted_grade, targets.feared_error
            ),
        ]
        if targets.feared_error < targets.class_error and class_memberships.sum() < compute_min_sample_count(
            targets.feared_error
        ):
            candidate_thresholds.append(
                _fit_expected_error_threshold(
                    probabilities[is_predicted_grade, class_index],
                    class_memberships.sum(),
                    targets.feared_error,
                )
            )
        rival_thresholds[class_index, grade_index] = min(candidate_thresholds)
    np.fill_diagonal(rival_thresholds, np.inf)

    is_accepted = ~ReviewThresholds(MIN_CONFIDENCE, rival_thresholds).needs_review(probabilities, y_pred)
    confidence = probabilities[np.arange(len(y_true)), y_pred][is_accepted]
    order, expected_errors = np.argsort(-confidence), 1 - memberships[np.arange(len(y_true)), y_pred]
    confidence, cumulative_errors = confidence[order], np.cumsum(expected_errors[is_accepted][order])
    # A pseudo-count of one error (less for small sets) keeps a short error-free run from meeting the accuracy
    # target.
    meets_target = (
        cumulative_errors + min(1, len(y_true) / 100)
        <= (1 - targets.accuracy) * np.arange(1, len(order) + 1) + 1e-9
    )
    meets_target[:-1] &= confidence[:-1] > confidence[1:]
    if not meets_target.any():
        return ReviewThresholds(np.inf, rival_thresholds)
    if meets_target[-1]:
        return ReviewThresholds(float(confidence[-1] + MIN_CONFIDENCE) / 2, rival_thresholds)
    return ReviewThresholds(float(confidence[meets_target][-1]), rival_thresholds)


def _fit_rival_threshold(
    probabilities: np.ndarray, memberships: np.ndarray, is_missed: np.ndarray, error_rate: float
) -> float:
    """Return the class probability below which the `is_missed` rows hold at most `error_rate` of the
    class.
    """
    order = np.flatnonzero(is_missed)[np.argsort(probabilities[is_missed])]
    rows_over_budget = order[np.cumsum(memberships[order]) > error_rate * memberships.sum() + 1e-9]
    return float(probabilities[rows_over_budget[0]]) if len(rows_over_budget) else np.inf


def _fit_expected_error_threshold(probabilities: np.ndarray, sample_count: float, error_rate: float) -> float:
    """Return the threshold at which the cumulative probability exceeds `error_rate * sample_count`.

    This is for an error that is too rare to be observed in `sample_count` samples.
    """
    sorted_probabilities = np.sort(probabilities)
    probabilities_over_budget = sorted_probabilities[
        np.cumsum(sorted_probabilities) > error_rate * sample_count
    ]
    return float(probabilities_over_budget[0]) if len(probabilities_over_budget) else np.inf
