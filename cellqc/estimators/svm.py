"""A support vector machine that tunes itself on grouped folds."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from cellqc.estimators.distances import compute_squared_distances
from cellqc.estimators.training_data import (
    check_choice,
    encode_groups,
    fit_scaler,
    validate_queries,
    validate_training_data,
)
from cellqc.metrics.folds import make_grouped_folds

C_GRID = tuple(2.0**power for power in range(-5, 16, 2))
GAMMA_GRID = tuple(2.0**power for power in range(-15, 4, 2))
MAX_TUNING_ROWS = 500
# With overlapping classes and a huge C the solver can run for minutes, to no gain.
MAX_ITERATIONS_PER_ROW = 200


class TunedSVC(ClassifierMixin, BaseEstimator):
    """An SVC whose `C` and `gamma`, if None, are selected from the standard LIBSVM grid.

    `kernel` is "rbf", "linear" or "either". `scaling` is "range" (to 0–1), "standard" or "none". Ties go
    to the smallest C, then the smoothest kernel. Tuning uses at most `MAX_TUNING_ROWS` rows, and
    `best_params_` holds the result.
    """

    def __init__(
        self,
        kernel: str = "rbf",
        C: float | None = None,
        gamma: float | None = None,
        scaling: str = "range",
        folds: int = 5,
        random_state: int | None = 0,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.scaling = scaling
        self.folds = folds
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> "TunedSVC":
        X_train, labels, groups = validate_training_data(self, X, y, groups)
        check_choice("kernel", self.kernel, ("rbf", "linear", "either"))
        check_choice("scaling", self.scaling, ("range", "standard", "none"))
        rows = self._sample_tuning_rows(labels)
        return self._fit_with_params(X_train, labels, *self._tune(X_train[rows], labels[rows], groups[rows]))

    def get_fitted_state(self) -> dict[str, np.ndarray]:
        return {"chosen": np.array([self.best_params_["C"], self.best_params_.get("gamma", 0)])}

    def restore(self, X: Any, y: Any, state: dict[str, np.ndarray]) -> "TunedSVC":
        """Refit with the hyperparameters that `get_fitted_state` recorded, without tuning."""
        cost, gamma = state["chosen"].tolist()
        X_train, labels, _ = validate_training_data(self, X, y, None)
        return self._fit_with_params(X_train, labels, cost, gamma or None)

    def _sample_tuning_rows(self, labels: np.ndarray) -> np.ndarray:
        """Return a stratified sample. It keeps the class proportions because tuning maximizes accuracy."""
        shuffled_rows = np.random.default_rng(self.random_state).permutation(len(labels))
        rows_by_class = shuffled_rows[np.argsort(labels[shuffled_rows], kind="stable")]
        return np.sort(
            rows_by_class[
                np.linspace(0, len(labels) - 1, min(len(labels), MAX_TUNING_ROWS)).round().astype(int)
            ]
        )

    def _fit_with_params(
        self, X_train: np.ndarray, labels: np.ndarray, cost: float, gamma: float | None
    ) -> "TunedSVC":
        kernel_params = {"kernel": "linear"} if gamma is None else {"kernel": "rbf", "gamma": gamma}
        self.best_params_ = {"C": cost, **kernel_params}
        self.scaler_ = self._fit_scaler(X_train)
        self.svc_ = _fit_svc(self.scaler_.transform(X_train), labels, break_ties=True, **self.best_params_)
        return self

    def _fit_scaler(self, X_train: np.ndarray) -> Any:
        if self.scaling == "range":
            return MinMaxScaler().fit(X_train)
        return fit_scaler(X_train, "none" if self.scaling == "none" else "once")

    def _tune(
        self, X_train: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> tuple[float, float | None]:
        """Return the best C and gamma. A gamma of None means the linear kernel."""
        costs = C_GRID if self.C is None else (self.C,)
        gammas: list[float | None] = [] if self.kernel == "rbf" else [None]
        if self.kernel != "linear":
            gammas += GAMMA_GRID if self.gamma is None else [self.gamma]
        correct_counts = np.zeros((len(costs), len(gammas)))
        folds = (
            make_grouped_folds(labels, encode_groups(groups, len(labels)), self.folds, self.random_state or 0)
            if correct_counts.size > 1
            else []
        )
        for train, test in folds:
            if np.ptp(labels[train]) == 0:
                continue
            scaled = self._fit_scaler(X_train[train]).transform(X_train)
            squared_distances = compute_squared_distances(scaled, scaled[train])
            for gamma_index, gamma in enumerate(gammas):
                kernel = scaled @ scaled[train].T if gamma is None else np.exp(-gamma * squared_distances)
                for cost_index, predictions in enumerate(
                    _iter_predictions_by_cost(kernel[train], labels[train], kernel[test], costs)
                ):
                    correct_counts[cost_index, gamma_index] += np.sum(predictions == labels[test])
        cost_index, gamma_index = divmod(int(correct_counts.argmax()), len(gammas))
        return costs[cost_index], gammas[gamma_index]

    def decision_function(self, X: Any) -> np.ndarray:
        queries = validate_queries(self, X)
        return self.svc_.decision_function(self.scaler_.transform(queries))

    def predict(self, X: Any) -> np.ndarray:
        queries = validate_queries(self, X)
        return self.classes_[self.svc_.predict(self.scaler_.transform(queries))]


def _fit_svc(X_train: np.ndarray, labels: np.ndarray, **settings: Any) -> SVC:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return SVC(max_iter=MAX_ITERATIONS_PER_ROW * max(len(labels), 500), **settings).fit(X_train, labels)


def _iter_predictions_by_cost(
    train_kernel: np.ndarray, labels: np.ndarray, query_kernel: np.ndarray, costs: Sequence[float]
) -> Iterator[np.ndarray]:
    """Yield predictions for ascending `costs`. Once no coefficient reaches C, a larger C needs no refit."""
    has_bounded_coefficients = True
    for cost in costs:
        if has_bounded_coefficients:
            svc = _fit_svc(train_kernel, labels, kernel="precomputed", C=cost)
            predictions = svc.predict(query_kernel)
            has_bounded_coefficients = np.abs(svc.dual_coef_).max() >= cost * (1 - 1e-9)
        yield predictions
