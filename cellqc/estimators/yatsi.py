"""YATSI: pre-label with any classifier, then classify by weighted nearest neighbors."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import MinMaxScaler

from cellqc.estimators.semi_supervised import UNLABELED, get_labeled_mask


class Yatsi(ClassifierMixin, BaseEstimator):
    """Each labeled row has weight 1, and the pre-labeled rows together have `trust` times their total.

    `transduction_` holds the predictions for the rows passed to `fit`, each excluding its own vote.
    `pseudo_labels_` and `confidence_` hold those for the unlabeled rows. Use `predict` for new rows.
    """

    def __init__(self, estimator: Any, neighbours: int = 10, trust: float = 1.0) -> None:
        self.estimator = estimator
        self.neighbours = neighbours
        self.trust = trust

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        is_labeled = get_labeled_mask(y)
        self.supervised_ = clone(self.estimator).fit(X[is_labeled], y[is_labeled])
        self.classes_ = self.supervised_.classes_
        self.prelabels_ = np.where(is_labeled, y, self.supervised_.predict(X))
        self.weights_ = np.where(is_labeled, 1.0, self.trust * is_labeled.sum() / max((~is_labeled).sum(), 1))
        self.scaler_ = MinMaxScaler().fit(X)
        self.index_ = NearestNeighbors(n_neighbors=min(self.neighbours, len(y) - 1), algorithm="brute")
        self.index_.fit(self.scaler_.transform(X))
        vote_fractions = self._compute_vote_fractions(self.index_.kneighbors(return_distance=False))
        self.transduction_ = np.where(is_labeled, y, self._select_classes(vote_fractions, self.prelabels_))
        self.pseudo_labels_ = np.where(is_labeled, UNLABELED, self.transduction_)
        self.confidence_ = np.where(is_labeled, 0.0, vote_fractions.max(axis=1))
        self.stop_reason_ = "YATSI labels every image in one pass."
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self._compute_vote_fractions(
            self.index_.kneighbors(self.scaler_.transform(X), return_distance=False)
        )

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._select_classes(self.predict_proba(X), self.supervised_.predict(X))

    def _compute_vote_fractions(self, neighbor_indices: np.ndarray) -> np.ndarray:
        votes = np.zeros((len(neighbor_indices), len(self.classes_)))
        neighbor_classes = np.searchsorted(self.classes_, self.prelabels_[neighbor_indices])
        np.add.at(
            votes,
            (np.arange(len(neighbor_indices))[:, None], neighbor_classes),
            self.weights_[neighbor_indices],
        )
        return votes / votes.sum(axis=1, keepdims=True)

    def _select_classes(self, vote_fractions: np.ndarray, prelabels: np.ndarray) -> np.ndarray:
        """Return the class with the largest vote fraction. Ties go to the pre-label."""
        prelabel_fractions = vote_fractions[
            np.arange(len(vote_fractions)), np.searchsorted(self.classes_, prelabels)
        ]
        return np.where(
            prelabel_fractions >= vote_fractions.max(axis=1) - 1e-12,
            prelabels,
            self.classes_[vote_fractions.argmax(axis=1)],
        )
