"""Every version of the review policy. A model keeps the version that it was trained with.

To change the policy, subclass `ReviewPolicy` here with the released `version` and the current behavior, as
`ReviewPolicy1` does. Then increment `ReviewPolicy.version`, and store it in a new format of the model
file.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cellqc.classification.input_quality import InputQualityThresholds, ReviewReason
from cellqc.classification.predictions import Predictions
from cellqc.classification.review_policy import ReviewPolicy
from cellqc.classification.similarity import SimilarityIndex
from cellqc.estimators.capabilities import DistanceClassifier
from cellqc.extraction.cached_image import ImageProperties
from cellqc.metrics.calibration import compute_probabilities
from cellqc.registry import Recipe


class ReviewPolicy2(ReviewPolicy):
    """The policy of release 0.2.0, whose novelty threshold counts every row as independent."""

    version = 2
    novelty_false_positive_rate = 0.07

    @property
    def effective_sample_size(self) -> float:
        return len(self.reference_predictions.scores)


class ReviewPolicy1(ReviewPolicy2):
    """The policy of release 0.1.0: confidence thresholds, with no novelty test, prediction sets or
    probability floors.
    """

    version = 1

    def compute_predictions(
        self,
        estimator: Any,
        values: np.ndarray,
        training_count: int,
        get_similarity: Callable[[], SimilarityIndex],
    ) -> Predictions:
        predictions = super().compute_predictions(estimator, values, training_count, get_similarity)
        if isinstance(estimator, DistanceClassifier) and len(estimator.spacings_) < training_count:
            # Its threshold was set on the distance to every training row, not only to the kernel's centers.
            min_squared_distances = [
                chunk.min(axis=1) for chunk in get_similarity().iter_distance_chunks(values)
            ]
            return replace(predictions, distances=np.sqrt(np.concatenate(min_squared_distances)))
        return predictions

    def check_input_quality(
        self, thresholds: InputQualityThresholds, recipe: Recipe, properties: ImageProperties
    ) -> ReviewReason | None:
        """Quality is measured with overlays left in, and images are never rescaled."""
        return thresholds.find_review_reason(properties.raw_metrics, properties.pixel_size_um)

    def is_novel(self, predictions: Predictions) -> np.ndarray:
        return np.zeros(len(predictions.scores), bool)

    def compute_prediction_sets(self, predictions: Predictions) -> np.ndarray:
        return np.ones((len(predictions.scores), len(self.classes)), bool)

    def compute_reported_probabilities(self, predictions: Predictions) -> np.ndarray:
        return compute_probabilities(predictions.scores, self.inverse_temperature)


REVIEW_POLICIES: dict[int, type[ReviewPolicy]] = {
    policy.version: policy for policy in (ReviewPolicy1, ReviewPolicy2, ReviewPolicy)
}
