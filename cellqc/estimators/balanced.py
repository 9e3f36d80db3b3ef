"""The default classifier for few labels: kernel ridge, self-trained on class-balanced soft labels."""

from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from cellqc.estimators.embedding import Embedding
from cellqc.estimators.ridge import LeaveOneOutRidge
from cellqc.estimators.semi_supervised import UNLABELED, get_labeled_mask
from cellqc.metrics.calibration import compute_probabilities, fit_inverse_temperature

# Converts ridge scores, whose targets are 0 and 1, to soft labels.
SOFT_LABEL_INVERSE_TEMPERATURE = 15.0
# The variance of a class's log prior when it is estimated from a single label.
LOG_PRIOR_VARIANCE = 0.6
# The most confident fraction of each predicted class receives pseudo-labels.
PSEUDO_LABEL_FRACTION = 0.7


class BalancedSelfTraining(ClassifierMixin, BaseEstimator):
    """Ridge regression on the kernel features of an `Embedding`. With `passes=0` it is purely supervised.

    Each pass computes leave-one-out scores for the unlabeled rows, averages them with their neighbors'
    scores, and rescales them to the estimated class priors, so that a large class cannot absorb a small
    one. The unlabeled rows have the same total weight as the labeled ones.
    """

    def __init__(self, passes: int = 5, penalty: float = 0.05) -> None:
        self.passes = passes
        self.penalty = penalty

    def fit(self, X: np.ndarray, y: np.ndarray, neighbor_indices: np.ndarray | None = None) -> Self:
        is_labeled = get_labeled_mask(y)
        self.classes_, class_indices = np.unique(y[is_labeled], return_inverse=True)
        one_hot = np.eye(len(self.classes_), dtype=X.dtype)[class_indices]
        ridge = LeaveOneOutRidge(X[is_labeled], np.ones(len(one_hot), X.dtype), self.penalty)
        self.coef_, leave_one_out_scores = ridge.solve(one_hot)
        if self.passes and not is_labeled.all():
            weights = np.where(is_labeled, 1, is_labeled.sum() / (~is_labeled).sum()).astype(X.dtype)
            ridge = LeaveOneOutRidge(X, weights, self.penalty)
            scores = X @ self.coef_
            class_priors = _estimate_class_priors(scores, one_hot.sum(axis=0))
            smoothing = (
                _build_neighbor_averaging_matrix(neighbor_indices)
                if neighbor_indices is not None
                else sparse.eye_array(len(X))
            )
            for _ in range(self.passes):
                scores[is_labeled] = one_hot
                targets = _balance_soft_labels(
                    (scores + smoothing @ scores).astype(X.dtype) / 2, class_priors
                )
                targets[is_labeled] = one_hot
                self.coef_, scores = ridge.solve(targets)
        # Soft labels leak a left-out label back in, so only the supervised scores are valid for calibration.
        self.inverse_temperature_ = (
            fit_inverse_temperature(leave_one_out_scores, class_indices)
            * _compute_mean_score_std(leave_one_out_scores)
            / _compute_mean_score_std(X @ self.coef_)
        )
        probabilities = self.predict_proba(X)
        self.transduction_ = np.where(is_labeled, y, self.classes_[probabilities.argmax(axis=1)])
        self.confidence_ = np.where(is_labeled, 0.0, probabilities.max(axis=1))
        self.pseudo_labels_ = np.full(len(y), UNLABELED)
        for label in self.classes_:
            rows = np.flatnonzero(~is_labeled & (self.transduction_ == label))
            most_confident = np.argsort(-self.confidence_[rows])[: round(PSEUDO_LABEL_FRACTION * len(rows))]
            self.pseudo_labels_[rows[most_confident]] = label
        suffix = "" if self.passes else " by the supervised learner"
        self.stop_reason_ = f"The surest {PSEUDO_LABEL_FRACTION:.0%} of each class were labelled{suffix}."
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return compute_probabilities(X @ self.coef_, self.inverse_temperature_)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[(X @ self.coef_).argmax(axis=1)]


def _compute_mean_score_std(scores: np.ndarray) -> float:
    return max(float(scores.std(axis=1).mean()), 1e-6)


def _estimate_class_priors(scores: np.ndarray, label_counts: np.ndarray) -> np.ndarray:
    """Return the predicted class fractions, shrunk toward uniform by the sampling noise of `label_counts`."""
    log_priors = np.log(softmax(SOFT_LABEL_INVERSE_TEMPERATURE * scores, axis=1).mean(axis=0))
    log_priors -= log_priors.mean()
    noise_variance = LOG_PRIOR_VARIANCE / label_counts
    signal_variance = max(log_priors.var(ddof=1) - noise_variance.mean(), 0)
    return softmax(log_priors * signal_variance / (signal_variance + noise_variance))


def _balance_soft_labels(scores: np.ndarray, class_priors: np.ndarray) -> np.ndarray:
    """Return soft labels whose class means approach `class_priors`, by Sinkhorn scaling."""
    soft_labels = softmax(SOFT_LABEL_INVERSE_TEMPERATURE * scores, axis=1)
    factors = np.ones_like(class_priors)
    for _ in range(10):
        factors = class_priors * len(soft_labels) / (1 / (soft_labels @ factors) @ soft_labels)
    return soft_labels * factors / (soft_labels @ factors)[:, None]


def _build_neighbor_averaging_matrix(neighbor_indices: np.ndarray) -> sparse.csr_array:
    """Return the row-normalized adjacency matrix of the symmetrized nearest-neighbor graph."""
    sample_count, neighbor_count = neighbor_indices.shape
    adjacency = sparse.csr_array(
        (
            np.ones(neighbor_indices.size, np.float32),
            neighbor_indices.ravel(),
            np.arange(sample_count + 1) * neighbor_count,
        ),
        (sample_count, sample_count),
    )
    adjacency = adjacency + adjacency.T
    return sparse.diags_array(1 / adjacency.sum(axis=1)) @ adjacency


def add_pseudo_labels(embedding: Embedding, labels: np.ndarray) -> np.ndarray:
    """Return `labels` with pseudo-labels for the most confident unlabeled rows."""
    if len(np.unique(labels[labels != UNLABELED])) < 2:
        return labels
    classifier = BalancedSelfTraining().fit(embedding.kernel_features, labels, embedding.neighbor_indices)
    return np.where(labels == UNLABELED, classifier.pseudo_labels_, labels)
