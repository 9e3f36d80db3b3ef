"""Universal nearest neighbors: a k-NN vote with boosted neighbor weights (Piro 2012)."""

import numpy as np
from numba import njit
from sklearn.base import BaseEstimator, ClassifierMixin

from cellqc.core.errors import InvalidParameterError
from cellqc.estimators.neighbors import find_neighbors
from cellqc.estimators.training_data import fit_scaler, validate_queries, validate_training_data

MIN_GAIN = 1e-9
# The weight of the unboosted vote, which only breaks ties.
TIE_WEIGHT = 1e-9


class UniversalNeighbours(ClassifierMixin, BaseEstimator):
    """One-versus-rest boosted nearest neighbors under the cityblock distance.

    For histograms, that distance ranks like histogram intersection; set `standardise=False` for them.
    `keep` is the fraction of training samples retained as prototypes, and `rounds` defaults to the sample
    count. After fitting, `alphas_` is samples × classes, `prototypes_` holds the retained rows, and
    `risks_` holds each class's exponential risk before the first round and after every round.
    """

    def __init__(
        self, neighbours: int = 10, keep: float = 1.0, rounds: int | None = None, standardise: bool = True
    ) -> None:
        self.neighbours = neighbours
        self.keep = keep
        self.rounds = rounds
        self.standardise = standardise

    def fit(self, X: np.ndarray, y: np.ndarray) -> "UniversalNeighbours":
        if not 0 < self.keep <= 1 or self.neighbours < 1:
            raise InvalidParameterError(
                "UNN needs `neighbours` of at least 1, and `keep` above 0 and at most 1."
            )
        X, class_indices, singleton_groups = validate_training_data(self, X, y, None)
        self.scaler_ = fit_scaler(X, "once" if self.standardise else "none")
        points = self.scaler_.transform(X)
        neighbor_indices = find_neighbors(
            points, points, "cityblock", min(self.neighbours, len(X) - 1), singleton_groups
        ).indices
        signs = np.where(class_indices[:, None] == np.arange(len(self.classes_)), 1.0, -1.0)
        # The samples that have j as a neighbor are reverse_neighbors[starts[j] : starts[j + 1]].
        reverse_neighbors = np.argsort(neighbor_indices.ravel(), kind="stable") // neighbor_indices.shape[1]
        starts = np.r_[0, np.bincount(neighbor_indices.ravel(), minlength=len(points)).cumsum()]
        round_count = len(points) if self.rounds is None else self.rounds
        class_results = [
            _run_boosting(class_signs.copy(), neighbor_indices, reverse_neighbors, starts, round_count)
            for class_signs in signs.T
        ]
        self.alphas_ = np.column_stack([alphas for alphas, _ in class_results])
        self.risks_ = [risks for _, risks in class_results]
        self.prototypes_ = self._select_prototypes(class_indices)
        self.points_, self.signs_ = points[self.prototypes_], signs[self.prototypes_]
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        scores = self._compute_scores(X)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict(self, X: np.ndarray) -> np.ndarray:
        class_indices = self._compute_scores(X).argmax(axis=1)
        return self.classes_[class_indices]

    def _compute_scores(self, X: np.ndarray) -> np.ndarray:
        queries = validate_queries(self, X)
        neighbor_indices = find_neighbors(
            self.scaler_.transform(queries), self.points_, "cityblock", self.neighbours
        ).indices
        return ((self.alphas_[self.prototypes_] + TIE_WEIGHT) * self.signs_)[neighbor_indices].sum(axis=1)

    def _select_prototypes(self, class_indices: np.ndarray) -> np.ndarray:
        """Return the rows with the largest coefficients, including the best row of every class."""
        ranked_rows = np.argsort(-self.alphas_.max(axis=1), kind="stable")
        best_row_per_class = ranked_rows[np.unique(class_indices[ranked_rows], return_index=True)[1]]
        return np.union1d(ranked_rows[: round(self.keep * len(ranked_rows))], best_row_per_class)


@njit(nogil=True, cache=True)
def compute_boosting_step(
    agreeing_weight: float, opposing_weight: float, smoothing: float
) -> tuple[float, float]:
    """Return a prototype's step δ and the resulting decrease in total weight, from W⁺, W⁻ and ε."""
    exp_step = np.sqrt((agreeing_weight + smoothing) / (opposing_weight + smoothing))
    return np.log(exp_step), agreeing_weight * (1 - 1 / exp_step) + opposing_weight * (1 - exp_step)


@njit(nogil=True, cache=True)
def _run_boosting(
    signs: np.ndarray,
    neighbor_indices: np.ndarray,
    reverse_neighbors: np.ndarray,
    starts: np.ndarray,
    round_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    sample_count = len(signs)
    weights, alphas, steps, gains = (
        np.ones(sample_count),
        np.zeros(sample_count),
        np.zeros(sample_count),
        np.zeros(sample_count),
    )
    risks, is_stale = np.ones(round_count + 1), np.ones(sample_count)
    for round_index in range(round_count):
        best_index = 0
        for j in range(sample_count):
            if is_stale[j]:
                agreeing_weight = opposing_weight = is_stale[j] = 0.0
                for i in reverse_neighbors[starts[j] : starts[j + 1]]:
                    if signs[i] == signs[j]:
                        agreeing_weight += float(weights[i])
                    else:
                        opposing_weight += float(weights[i])
                steps[j], gains[j] = compute_boosting_step(agreeing_weight, opposing_weight, 1 / sample_count)
            if gains[j] > gains[best_index]:
                best_index = j
        if gains[best_index] < MIN_GAIN:
            return alphas, risks[: round_index + 1]
        alphas[best_index] += steps[best_index]
        risks[round_index + 1] = risks[round_index] - gains[best_index] / sample_count
        for i in reverse_neighbors[starts[best_index] : starts[best_index + 1]]:
            weights[i] *= np.exp(-steps[best_index] * signs[best_index] * signs[i])
            # Only the neighbors of a sample whose weight changed need a new step.
            for j in neighbor_indices[i]:
                is_stale[j] = 1
    return alphas, risks
