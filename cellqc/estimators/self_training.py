"""Self-training: a classifier uses its own confident predictions as labels."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from cellqc.estimators.semi_supervised import UNLABELED, fit_probabilistic_classifier, get_labeled_mask


class SelfTraining(ClassifierMixin, BaseEstimator):
    """Wraps any classifier. One pass is the method of Sigdel 2014; `passes=None` runs until convergence.

    After fitting, these hold one value per row: `pseudo_labels_` (`UNLABELED` where none was assigned),
    their `confidence_`, the `labeled_pass_` that assigned them, and `transduction_`, the final prediction.
    `supervised_` is the classifier fitted without pseudo-labels, and `stop_reason_` says why iteration
    ended.
    """

    def __init__(self, estimator: Any, threshold: float = 0.9, passes: int | None = 1) -> None:
        self.estimator = estimator
        self.threshold = threshold
        self.passes = passes

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        is_labeled = get_labeled_mask(y)
        labels = y.copy()
        self.confidence_, self.labeled_pass_ = np.zeros(len(y)), np.zeros(len(y), dtype=int)
        self.supervised_ = self.estimator_ = fit_probabilistic_classifier(
            self.estimator, X[is_labeled], y[is_labeled]
        )
        self.classes_ = self.estimator_.classes_
        pass_count = 0
        while True:
            unlabeled_rows = np.flatnonzero(labels == UNLABELED)
            if not len(unlabeled_rows):
                self.stop_reason_ = "Every image has a label."
                break
            if pass_count == self.passes:
                self.stop_reason_ = f"Stopped after pass {pass_count}, as set."
                break
            pass_count += 1
            probabilities = self.estimator_.predict_proba(X[unlabeled_rows])
            is_confident = probabilities.max(axis=1) >= self.threshold
            if not is_confident.any():
                self.stop_reason_ = (
                    f"Stopped in pass {pass_count}: nothing was left that is confident enough."
                )
                break
            labels[unlabeled_rows[is_confident]] = self.classes_[probabilities[is_confident].argmax(axis=1)]
            self.confidence_[unlabeled_rows[is_confident]] = probabilities[is_confident].max(axis=1)
            self.labeled_pass_[unlabeled_rows[is_confident]] = pass_count
            has_label = labels != UNLABELED
            self.estimator_ = fit_probabilistic_classifier(self.estimator, X[has_label], labels[has_label])
        self.pseudo_labels_ = np.where(is_labeled, UNLABELED, labels)
        self.transduction_ = np.where(is_labeled, y, self.predict(X))
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.estimator_.predict(X)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.estimator_.predict_proba(X)
