"""The part of a model that grades specimens, and its review policy."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from cellqc.classification.cross_validation import OutOfFoldPredictions
from cellqc.classification.predictions import Predictions, compute_neighbor_distances
from cellqc.classification.review_policy import ReviewPolicy
from cellqc.estimators.factory import build_estimator
from cellqc.features.matrix import Blocks
from cellqc.features.normalization import uses_field_tokens
from cellqc.metrics.thresholds import Aims, ReviewThresholds, compute_min_sample_count
from cellqc.registry import Recipe

if TYPE_CHECKING:
    from cellqc.estimators.specimen_ridge import SpecimenRidge, TextureKernel

# The error probability of an automatic grade is at most this multiple of the target error rate.
_MAX_ERROR_RATIO = 4


@dataclass(frozen=True, eq=False)
class SpecimenReviewPolicy(ReviewPolicy):
    """Thresholds that are fitted on specimens, with a floor on the calibrated confidence.

    On a few dozen rows, the loosest threshold that meets the targets depends on one or two errors. The
    temperature is fitted to all the rows, so the floor varies much less.
    """

    version: ClassVar[int] = 3
    novelty_false_positive_rate: ClassVar[float] = 0.07

    # True for the rows of `out_of_fold` that are specimens. Thresholds are fitted on these only.
    is_specimen: np.ndarray = field(kw_only=True)
    # With fewer specimens, everything goes to review.
    min_specimen_count: int = field(kw_only=True)

    @property
    def effective_sample_size(self) -> float:
        return len(self.reference_predictions.scores)

    @property
    def has_enough_specimens(self) -> bool:
        return bool(self.is_specimen.sum() >= self.min_specimen_count)

    @cached_property
    def thresholds(self) -> ReviewThresholds:
        return self.fit_thresholds_on(self.is_specimen)

    def fit_thresholds_on(self, rows: np.ndarray) -> ReviewThresholds:
        thresholds = super().fit_thresholds_on(rows & self.is_specimen)
        floor = 1 - _MAX_ERROR_RATIO * (1 - self.targets.accuracy) if self.has_enough_specimens else np.inf
        return replace(thresholds, min_confidence=max(thresholds.min_confidence, floor))


@dataclass(frozen=True, eq=False)
class CalibratedClassifier:
    estimator: "SpecimenRidge"
    # The out-of-fold predictions that calibrate it.
    out_of_fold: OutOfFoldPredictions
    # For each row of `out_of_fold`, the field count of that specimen, or 0 if the row is only part of one.
    field_counts: np.ndarray
    inverse_temperature: float
    # A sample that is farther than this from every training row is unfamiliar.
    max_distance: float


@dataclass(frozen=True, eq=False)
class SpecimenModel:
    # For mosaics, and for single fields that show a whole colony.
    colony_classifier: CalibratedClassifier
    # For a lone field of a cut colony. It is fitted and tested on every training field by itself.
    lone_field_classifier: CalibratedClassifier
    # For each scored training image, the calibrated out-of-fold logits of its specimen.
    image_logits: np.ndarray

    def get_classifier(self, is_lone_field: bool) -> CalibratedClassifier:
        return self.lone_field_classifier if is_lone_field else self.colony_classifier

    def create_policy(
        self, is_lone_field: bool, classes: Sequence[str], targets: Aims
    ) -> SpecimenReviewPolicy:
        classifier = self.get_classifier(is_lone_field)
        # A lone field may miss the part that decides the grade, so the target must be verified on real lone
        # fields.
        min_count = compute_min_sample_count(1 - targets.accuracy) if is_lone_field else 1
        return SpecimenReviewPolicy(
            classifier.out_of_fold,
            None,
            classes,
            targets,
            classifier.inverse_temperature,
            is_specimen=classifier.field_counts > 0,
            min_specimen_count=min_count,
        )


def predict_specimens(estimator: "SpecimenRidge", values: np.ndarray) -> Predictions:
    scores, squared_distances = estimator.predict_scores(values)
    return Predictions(
        scores, scores.argmax(axis=1), *compute_neighbor_distances(squared_distances, estimator.spacings)
    )


def get_texture_kernel(recipe: Recipe, blocks: Blocks) -> "TextureKernel | None":
    """The kernel of the recipe's field classifier, or None if the recipe cannot grade specimens."""
    from cellqc.estimators.kernel_ridge import BlockKernelRidge
    from cellqc.estimators.specimen_ridge import TextureKernel

    if not uses_field_tokens(recipe):
        return None
    estimator = build_estimator(recipe, blocks)
    if not isinstance(estimator, BlockKernelRidge) or estimator.gamma is None:
        return None
    return TextureKernel(blocks, estimator.weights, estimator.gamma)
