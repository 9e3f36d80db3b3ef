"""k-nearest neighbors, tuned by leave-one-group-out (Joutsijoki 2016)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from sklearn.base import BaseEstimator, ClassifierMixin

from cellqc.core.errors import InvalidParameterError
from cellqc.estimators.distances import METRIC_TITLES, compute_distances, transform_for_metric
from cellqc.estimators.training_data import (
    Scaling,
    check_choice,
    fit_scaler,
    validate_queries,
    validate_training_data,
)

K_GRID = tuple(range(1, 24, 2))
# A vote's weight is 1/d to this power.
WEIGHT_EXPONENTS = {"uniform": 0, "inverse": 1, "squared-inverse": 2}
MAX_DISTANCES_PER_CHUNK = 4_000_000


class Neighbors(NamedTuple):
    """For each query, training row indices by ascending distance. An infinite distance ends the list."""

    indices: np.ndarray
    distances: np.ndarray


def find_neighbors(
    queries: np.ndarray,
    X_train: np.ndarray,
    metric: str,
    neighbor_count: int,
    groups: np.ndarray | None = None,
) -> Neighbors:
    """Find the nearest rows of `X_train` for each query.

    If `groups` is given, `queries` must be the training rows, and neighbors in the same group are
    excluded.
    """
    queries, X_train = (
        transform_for_metric(queries, metric, X_train),
        transform_for_metric(X_train, metric, X_train),
    )
    chunk_rows = max(1, MAX_DISTANCES_PER_CHUNK // len(X_train))
    chunks = []
    for start in range(0, len(queries), chunk_rows):
        distances = compute_distances(queries[start : start + chunk_rows], X_train, metric)
        if groups is not None:
            distances[groups[start : start + chunk_rows, None] == groups] = np.inf
        # Non-negative floats sort like their bit patterns; the row index in the low bits breaks ties.
        keys = distances.view(np.int32).astype(np.int64) << 32 | np.arange(len(X_train))
        keys = (
            np.partition(keys, neighbor_count - 1)[:, :neighbor_count]
            if neighbor_count < len(X_train)
            else keys
        )
        indices = np.sort(keys) & 0xFFFFFFFF
        chunks.append((indices, np.take_along_axis(distances, indices, axis=1)))
    return Neighbors(*(np.concatenate(arrays) for arrays in zip(*chunks, strict=True)))


def compute_vote_fractions(
    neighbors: Neighbors,
    labels: np.ndarray,
    class_count: int,
    weights: str,
    k_values: Sequence[int],
    is_excluded: np.ndarray | None = None,
) -> np.ndarray:
    """Return k values × queries × classes vote fractions, skipping the `is_excluded` training rows.

    Among tied classes, the one with the nearest member gets a slightly larger fraction.
    """
    is_excluded = np.zeros(len(labels), dtype=bool) if is_excluded is None else is_excluded
    return _accumulate_votes(
        *neighbors, labels, class_count, WEIGHT_EXPONENTS[weights], np.asarray(k_values), is_excluded
    )


@njit(nogil=True, cache=True)
def _accumulate_votes(
    indices: np.ndarray,
    distances: np.ndarray,
    labels: np.ndarray,
    class_count: int,
    exponent: int,
    k_values: np.ndarray,
    is_excluded: np.ndarray,
) -> np.ndarray:
    vote_fractions = np.empty((len(k_values), len(indices), class_count))
    votes = np.empty(class_count)
    for query in range(len(indices)):
        votes[:] = 0
        position, vote_count, nearest_distance, total_weight = 0, 0, 0.0, 0.0
        for k_index in range(len(k_values)):
            while (
                vote_count < k_values[k_index]
                and position < indices.shape[1]
                and distances[query, position] < np.inf
            ):
                row, distance = indices[query, position], np.float64(distances[query, position])
                position += 1
                if is_excluded[row]:
                    continue
                nearest_distance = nearest_distance if vote_count else distance
                # Weights are relative to the nearest distance, so that neighbors at distance 0 get all of the
                # weight.
                weight = 1.0 if exponent == 0 or distance == 0 else (nearest_distance / distance) ** exponent
                vote_count += 1
                if weight > 0 and votes[labels[row]] == 0:
                    weight += 1e-9 / vote_count
                votes[labels[row]] += weight
                total_weight += weight
            for label in range(class_count):
                vote_fractions[k_index, query, label] = (
                    votes[label] / total_weight if total_weight else 1 / class_count
                )
    return vote_fractions


def select_best_k(vote_fractions: np.ndarray, y_true: np.ndarray) -> int:
    """Return the smallest k in `K_GRID` with the most correct predictions."""
    return K_GRID[int((vote_fractions.argmax(axis=2) == y_true).sum(axis=1).argmax())]


class TunedKNeighborsClassifier(ClassifierMixin, BaseEstimator):
    """k-NN with a `metric` from `METRIC_TITLES` and `weights` from `WEIGHT_EXPONENTS`.

    If `k` is None, `k_` is selected from 1, 3, …, 23.
    """

    def __init__(
        self,
        metric: str = "euclidean",
        weights: str = "uniform",
        k: int | None = None,
        scaling: Scaling = "once",
    ) -> None:
        self.metric = metric
        self.weights = weights
        self.k = k
        self.scaling = scaling

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # Any two vectors of two features correlate at ±1, and scikit-learn's check data has two features.
        tags.classifier_tags.poor_score = self.metric in ("correlation", "spearman")
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> "TunedKNeighborsClassifier":
        X_train, self.labels_, groups = validate_training_data(self, X, y, groups)
        check_choice("distance", self.metric, METRIC_TITLES)
        check_choice("weighting", self.weights, WEIGHT_EXPONENTS)
        if self.k is not None and self.k < 1:
            raise InvalidParameterError("k must be 1 or more.")
        self.scaler_ = fit_scaler(X_train, self.scaling)
        self.X_train_ = self.scaler_.transform(X_train)
        self.k_ = self.k or select_best_k(self._compute_leave_group_out_votes(X_train, groups), self.labels_)
        self.best_params_ = {"k": self.k_}
        return self

    def _compute_leave_group_out_votes(self, X_train: np.ndarray, groups: np.ndarray) -> np.ndarray:
        if self.scaling != "refit":
            neighbors = find_neighbors(self.X_train_, self.X_train_, self.metric, K_GRID[-1], groups)
            return self._compute_votes(neighbors, self.labels_, K_GRID)
        vote_fractions = np.empty((len(K_GRID), len(X_train), len(self.classes_)))
        for group in range(groups.max() + 1):
            is_held_out = groups == group
            scaled = fit_scaler(X_train[~is_held_out], self.scaling).transform(X_train)
            neighbors = find_neighbors(scaled[is_held_out], scaled[~is_held_out], self.metric, K_GRID[-1])
            vote_fractions[:, is_held_out] = self._compute_votes(
                neighbors, self.labels_[~is_held_out], K_GRID
            )
        return vote_fractions

    def _compute_votes(self, neighbors: Neighbors, labels: np.ndarray, k_values: Sequence[int]) -> np.ndarray:
        return compute_vote_fractions(neighbors, labels, len(self.classes_), self.weights, k_values)

    def predict_proba(self, X: Any) -> np.ndarray:
        queries = validate_queries(self, X)
        neighbors = find_neighbors(self.scaler_.transform(queries), self.X_train_, self.metric, self.k_)
        return self._compute_votes(neighbors, self.labels_, [self.k_])[0]

    def predict(self, X: Any) -> np.ndarray:
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]
