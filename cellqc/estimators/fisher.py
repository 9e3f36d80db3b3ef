"""Feature selection by Fisher score."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import validate_data

PAPER_CUTOFF = 0.45


def compute_fisher_scores(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each column's between-class scatter divided by its within-class scatter, or 0 if constant."""
    X = np.asarray(X, float) - X[0]
    class_matrices = [X[y == label] for label in np.unique(y)]
    between_scatter = sum(
        len(X_class) * (X_class.mean(axis=0) - X.mean(axis=0)) ** 2 for X_class in class_matrices
    )
    within_scatter = sum(len(X_class) * X_class.var(axis=0) for X_class in class_matrices)
    return between_scatter / np.maximum(within_scatter, 1e-12 * between_scatter + np.finfo(float).tiny)


class FisherSelection(SelectorMixin, BaseEstimator):
    """Keeps the columns that score above `cutoff`, and always the best one."""

    def __init__(self, cutoff: float = PAPER_CUTOFF) -> None:
        self.cutoff = cutoff

    def fit(self, X: np.ndarray, y: np.ndarray) -> "FisherSelection":
        self.scores_ = compute_fisher_scores(*validate_data(self, X, y))
        return self

    def _get_support_mask(self) -> np.ndarray:
        return (self.scores_ > self.cutoff) | (np.arange(len(self.scores_)) == self.scores_.argmax())
