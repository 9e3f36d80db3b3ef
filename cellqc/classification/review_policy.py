"""The review policy: which predictions are graded automatically, and the prediction sets of the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.special import bdtrc

from cellqc.classification.cross_validation import OutOfFoldPredictions
from cellqc.classification.input_quality import InputQualityThresholds, ReviewReason
from cellqc.classification.predictions import Predictions, concatenate_predictions, predict_with_distances
from cellqc.classification.similarity import SimilarityIndex
from cellqc.estimators import UNLABELED
from cellqc.extraction.cached_image import ImageProperties
from cellqc.features.normalization import can_rescale, compute_rescaling_settings
from cellqc.metrics.calibration import compute_probabilities, compute_relative_standard_error
from cellqc.metrics.conformal import fit_conformal_thresholds
from cellqc.metrics.novelty import NoveltyDetector, fit_novelty_detector
from cellqc.metrics.thresholds import Aims, ReviewThresholds, fit_review_thresholds
from cellqc.registry import Recipe

# Thresholds are fitted on the labels alone if their error count has a p-value below this, given the pool.
_CONTRADICTION_P_VALUE = 0.05
# A class is rare if it has fewer groups than this, and less than half the labels of an average class.
MAX_RARE_CLASS_GROUPS = 10
# Samples selected by uncertainty are harder than their scores show, and each fold lacks a fifth of them.
# Probabilities calibrated on them are therefore underconfident on other images, by about this factor on the
# public data sets.
_MAX_CALIBRATION_FACTOR = 1.1
_BASE_CALIBRATION_FACTOR, _MIN_CALIBRATION_FACTOR = 1.25, 0.3


def fit_review_policy(
    out_of_fold: OutOfFoldPredictions,
    pool_predictions: Predictions | None,
    classes: Sequence[str],
    targets: Aims,
    self_trained: bool = False,
) -> "ReviewPolicy":
    """Calibrate the probabilities on `out_of_fold`, and return the resulting policy."""
    inverse_temperature = out_of_fold.fit_inverse_temperature()
    if pool_predictions:
        # The pool's errors are only inferred, so confidence is reduced by the calibration's standard error.
        factor = _BASE_CALIBRATION_FACTOR * (
            1 - compute_relative_standard_error(out_of_fold.scores, inverse_temperature)
        )
        inverse_temperature *= float(np.clip(factor, _MIN_CALIBRATION_FACTOR, _MAX_CALIBRATION_FACTOR))
    return ReviewPolicy(out_of_fold, pool_predictions, classes, targets, inverse_temperature, self_trained)


@dataclass(frozen=True, eq=False)
class ReviewPolicy:
    """A policy fitted on out-of-fold predictions for the human labels and for the unlabeled pool.

    Labels selected by uncertainty calibrate the probabilities well, but are not a representative sample of
    future images. Together with the pool they are, so the thresholds are fitted on both.

    The policy is recomputed whenever a model is loaded, so a change to it needs a new `version`. See
    `cellqc.compat.review_policies`.
    """

    version: ClassVar[int] = 4
    # The fraction of out-of-fold images that are flagged as novel: the cost of detecting most images of an
    # unseen class.
    novelty_false_positive_rate: ClassVar[float] = 0.09

    out_of_fold: OutOfFoldPredictions
    pool_predictions: Predictions | None
    classes: Sequence[str]
    targets: Aims
    inverse_temperature: float
    self_trained: bool = False

    @cached_property
    def population(self) -> Predictions:
        return (
            concatenate_predictions([self.out_of_fold, self.pool_predictions])
            if self.pool_predictions
            else self.out_of_fold
        )

    @cached_property
    def population_labels(self) -> np.ndarray:
        """The class index of each row of `population`, or `UNLABELED`."""
        pool_size = len(self.population.scores) - len(self.out_of_fold.y_true)
        return np.r_[self.out_of_fold.y_true, np.full(pool_size, UNLABELED)]

    @cached_property
    def population_probabilities(self) -> np.ndarray:
        """The calibrated probabilities of each row of `population`."""
        return compute_probabilities(self.population.scores, self.inverse_temperature)

    @property
    def reference_predictions(self) -> Predictions:
        """The in-distribution predictions. A pool that was not used in training may contain outliers, and
        is excluded.
        """
        return self.population if self.self_trained else self.out_of_fold

    @property
    def effective_sample_size(self) -> float:
        """The number of independent samples in `reference_predictions`.

        A group counts once. A few large groups still show much variation, so it is at least the square root of the
        row count.
        """
        row_count, groups = len(self.reference_predictions.scores), self.out_of_fold.groups
        return max(row_count * len(np.unique(groups)) / len(groups), row_count**0.5)

    @cached_property
    def thresholds(self) -> ReviewThresholds:
        out_of_fold, is_labeled = self.out_of_fold, self.population_labels != UNLABELED
        thresholds = fit_review_thresholds(
            self.population_probabilities,
            self.population.predicted,
            self.population_labels,
            self.classes,
            self.targets,
        )
        if self.pool_predictions is None:
            return thresholds
        is_automatic, is_wrong = (
            ~thresholds.needs_review(self.population_probabilities[is_labeled], out_of_fold.predicted),
            out_of_fold.predicted != out_of_fold.y_true,
        )
        error_probabilities = (
            1 - self.population_probabilities[np.flatnonzero(is_labeled), out_of_fold.predicted]
        )
        for rows in (is_automatic, is_automatic & out_of_fold.is_random_check):
            # Labels selected by uncertainty lie near the thresholds, so their expected error rate exceeds the
            # target.
            expected_error_rate = max(
                1 - self.targets.accuracy, error_probabilities[rows].sum() / max(rows.sum(), 1)
            )
            if bdtrc(is_wrong[rows].sum() - 1, rows.sum(), expected_error_rate) < _CONTRADICTION_P_VALUE:
                return self.fit_thresholds_on(np.ones(len(is_wrong), bool))
        return thresholds

    def fit_thresholds_on(self, rows: np.ndarray) -> ReviewThresholds:
        """Fit thresholds on these `rows` of `out_of_fold` alone."""
        out_of_fold = self.out_of_fold
        probabilities = self.population_probabilities[: len(out_of_fold.y_true)][rows]
        return fit_review_thresholds(
            probabilities, out_of_fold.predicted[rows], out_of_fold.y_true[rows], self.classes, self.targets
        )

    def compute_predictions(
        self,
        estimator: Any,
        values: np.ndarray,
        training_count: int,
        get_similarity: Callable[[], SimilarityIndex],
    ) -> Predictions:
        """Score `values` with an `estimator` that was fitted on `training_count` rows."""
        return predict_with_distances(estimator, values, len(self.classes), get_similarity)

    def check_input_quality(
        self, thresholds: InputQualityThresholds, recipe: Recipe, properties: ImageProperties
    ) -> ReviewReason | None:
        """Return the reason to review an image with these `properties` whatever its scores, if there is one."""
        pixel_size = properties.pixel_size_um
        if not (pixel_size and can_rescale(recipe, properties.shape, pixel_size)):
            return thresholds.find_review_reason(properties.quality.metrics, pixel_size)
        # Focus is measured in pixels, so it cannot be compared between two pixel sizes.
        if "zoom" in compute_rescaling_settings(recipe, properties.shape, pixel_size):
            thresholds = replace(thresholds, min_focus=0)
        return thresholds.find_review_reason(properties.quality.metrics, None)

    def is_uncertain(self, predictions: Predictions) -> np.ndarray:
        return self.thresholds.needs_review(
            compute_probabilities(predictions.scores, self.inverse_temperature), predictions.predicted
        )

    def is_novel(self, predictions: Predictions) -> np.ndarray:
        return self._novelty_detector.is_novel(predictions.scores, predictions.relative_distances)

    def compute_prediction_sets(self, predictions: Predictions) -> np.ndarray:
        """Return a boolean matrix of samples × classes, which is false where the class is excluded."""
        prediction_sets = (
            compute_probabilities(predictions.scores, self.inverse_temperature) >= self._conformal_thresholds
        )
        prediction_sets[np.arange(len(prediction_sets)), predictions.predicted] = True
        return prediction_sets

    def compute_reported_probabilities(self, predictions: Predictions) -> np.ndarray:
        """Return the calibrated probabilities, with a floor for rare classes, whose few examples cannot
        support less.
        """
        probabilities = compute_probabilities(predictions.scores, self.inverse_temperature)
        if not self._probability_floors.any():
            return probabilities
        floors = np.minimum(
            self._probability_floors[predictions.predicted], 0.99 * probabilities.max(axis=1, keepdims=True)
        )
        floored_probabilities = np.maximum(probabilities, floors)
        return floored_probabilities / floored_probabilities.sum(axis=1, keepdims=True)

    @cached_property
    def _novelty_detector(self) -> NoveltyDetector:
        return fit_novelty_detector(
            self.reference_predictions.scores,
            self.reference_predictions.relative_distances,
            self.novelty_false_positive_rate,
            self.effective_sample_size,
        )

    @cached_property
    def _conformal_thresholds(self) -> np.ndarray:
        return fit_conformal_thresholds(
            self.population_probabilities, self.population_labels, self.is_uncertain(self.population)
        )

    @cached_property
    def _probability_floors(self) -> np.ndarray:
        """[grade, class]: the out-of-fold rate at which that grade was really a rare class, with one
        pseudo-count.
        """
        out_of_fold, class_count = self.out_of_fold, len(self.classes)
        floors = np.zeros((class_count, class_count))
        for class_index in range(class_count):
            is_in_class = out_of_fold.y_true == class_index
            if (
                len(np.unique(out_of_fold.groups[is_in_class])) < MAX_RARE_CLASS_GROUPS
                and is_in_class.mean() < 0.5 / class_count
            ):
                predicted_counts = np.bincount(self.population.predicted, minlength=class_count)
                floors[:, class_index] = np.bincount(
                    out_of_fold.predicted[is_in_class], minlength=class_count
                ) / (predicted_counts + 1)
                floors[:, class_index] += 1 / (len(self.population_labels) + 2)
        np.fill_diagonal(floors, 0)
        return floors
