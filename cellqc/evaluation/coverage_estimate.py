"""Estimate coverage, the fraction of images graded automatically, fast enough for every labeling round."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from cellqc.classification.cross_validation import run_folds
from cellqc.classification.expected_performance import estimate_policy_performance
from cellqc.classification.predictions import Predictions
from cellqc.classification.review_policy import fit_review_policy
from cellqc.estimators import UNLABELED
from cellqc.estimators.balanced import BalancedSelfTraining
from cellqc.estimators.embedding import Embedding
from cellqc.estimators.factory import pad_absent_classes
from cellqc.metrics.thresholds import Aims

# The odds of automatic grading grow as a power of the label count, with exponent this value times (1 −
# coverage).
GROWTH_EXPONENT = 2.0
_MAX_POOL_SIZE = 1000


def estimate_coverage(
    embedding: Embedding,
    labels: np.ndarray,
    groups: np.ndarray,
    training_rows: np.ndarray,
    check_rows: np.ndarray,
    classes: Sequence[str],
    targets: Aims,
    uses_self_training: bool = True,
) -> float | None:
    """Apply the model's cross-validation and review policy to the labeling page's fast classifier.

    `training_rows` are the rows that people labeled directly, and `check_rows` the randomly drawn ones
    among them. Return None if fewer than two classes span several groups.
    """
    row_indices = np.arange(len(labels))
    is_scored = np.isin(row_indices, training_rows)
    present_classes = np.unique(labels[is_scored])
    if sum(len(np.unique(groups[is_scored & (labels == label)])) > 1 for label in present_classes) < 2:
        return None
    class_indices = np.where(is_scored, np.searchsorted(present_classes, labels), UNLABELED)

    def fit_and_predict(train: np.ndarray, test: np.ndarray) -> Predictions:
        train_embedding = embedding.select_rows(train)
        classifier = BalancedSelfTraining() if uses_self_training else BalancedSelfTraining(passes=0)
        classifier.fit(
            train_embedding.kernel_features, class_indices[train], train_embedding.neighbor_indices
        )
        scores = pad_absent_classes(
            embedding.kernel_features[test] @ classifier.coef_, classifier.classes_, len(present_classes)
        )
        return Predictions(scores, scores.argmax(axis=1), *np.zeros((2, len(test))))

    out_of_fold, pool_predictions = run_folds(
        fit_and_predict,
        class_indices,
        groups,
        is_scored,
        np.isin(row_indices, check_rows),
        max_pool_size=_MAX_POOL_SIZE,
    )
    review_policy = fit_review_policy(
        out_of_fold,
        pool_predictions,
        [classes[index] for index in present_classes],
        targets,
        uses_self_training,
    )
    return 1 - estimate_policy_performance(review_policy).review_fraction


def extrapolate_coverage(coverage: float, label_count: int, added_label_count: int) -> float:
    """Predict the coverage after `added_label_count` more labels, given `coverage` at `label_count`
    labels.
    """
    return float(
        expit(logit(coverage) + GROWTH_EXPONENT * (1 - coverage) * np.log1p(added_label_count / label_count))
    )
