"""Utilities for the semi-supervised classifiers. Classes are indexed from 0."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from cellqc.core.errors import InsufficientLabelsError
from cellqc.estimators import UNLABELED
from cellqc.estimators.factory import compute_class_scores
from cellqc.metrics.calibration import compute_probabilities, fit_inverse_temperature
from cellqc.metrics.folds import make_grouped_folds


def get_labeled_mask(labels: np.ndarray) -> np.ndarray:
    is_labeled = labels != UNLABELED
    if len(np.unique(labels[is_labeled])) < 2:
        raise InsufficientLabelsError("Label images of at least two classes first.")
    return is_labeled


class TemperatureScaledClassifier(ClassifierMixin, BaseEstimator):
    """Adds `predict_proba` to a classifier by calibrating its out-of-fold scores."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        class_count = len(self.classes_)
        self.estimator_ = clone(self.estimator).fit(X, class_indices)
        scores = np.zeros((len(y), class_count))
        for train, test in make_grouped_folds(class_indices, None, 3):
            if len(np.unique(class_indices[train])) > 1:
                scores[test] = compute_class_scores(
                    clone(self.estimator).fit(X[train], class_indices[train]), X[test], class_count
                )
        self.inverse_temperature_ = fit_inverse_temperature(scores, class_indices) if scores.any() else 0.0
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.estimator_.predict(X)]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return compute_probabilities(
            compute_class_scores(self.estimator_, X, len(self.classes_)), self.inverse_temperature_
        )


def fit_probabilistic_classifier(estimator: Any, X: np.ndarray, y: np.ndarray) -> Any:
    """Return a fitted clone of `estimator`, wrapped if necessary so that it has `predict_proba`."""
    classifier = (
        clone(estimator) if hasattr(estimator, "predict_proba") else TemperatureScaledClassifier(estimator)
    )
    return classifier.fit(X, y)
