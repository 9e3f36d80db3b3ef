"""A codebook of local descriptors, learned from the training images."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from cellqc.core.errors import FitFailedError

DESCRIPTORS_PER_WORD = 60


class BagOfFeatures(TransformerMixin, BaseEstimator):
    """Converts a row of local descriptors, each of size `length`, to a histogram over k-means centers.

    All-zero descriptors are padding. A histogram sums to 1, or to 0 if its row is all padding.
    """

    def __init__(self, words: int = 128, length: int = 128, random_state: int | None = 0) -> None:
        self.words = words
        self.length = length
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> "BagOfFeatures":
        values = validate_data(self, X, dtype=np.float32)
        if values.shape[1] % self.length:
            raise FitFailedError(f"A bag of features needs local descriptors of {self.length} values each.")
        descriptors = values.reshape(-1, self.length)
        nonzero_rows = np.random.default_rng(self.random_state).permutation(
            np.flatnonzero(descriptors.any(axis=1))
        )
        if not len(nonzero_rows):
            raise FitFailedError("The training images are blank, so they give no codebook.")
        training_descriptors = descriptors[nonzero_rows[: DESCRIPTORS_PER_WORD * self.words]].astype(
            np.float64
        )
        word_count = min(self.words, len(training_descriptors))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.centers_ = (
                KMeans(word_count, init=training_descriptors[:word_count], n_init=1, max_iter=15)
                .fit(training_descriptors)
                .cluster_centers_
            )
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        values = validate_data(self, X, dtype=np.float32, reset=False)
        half_squared_norms = (self.centers_**2).sum(axis=1) / 2
        histograms = np.zeros((len(values), len(self.centers_)))
        for histogram, row in zip(histograms, values, strict=True):
            descriptors = row.reshape(-1, self.length)
            nearest_centers = (
                descriptors[descriptors.any(axis=1)] @ self.centers_.T - half_squared_norms
            ).argmax(axis=1)
            histogram += np.bincount(nearest_centers, minlength=len(histogram)) / max(len(nearest_centers), 1)
        return histograms
