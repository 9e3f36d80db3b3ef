"""The base classifiers of an ensemble.

`tune` returns the best `Hyperparameters` and their out-of-fold class scores. The constructor fits a
classifier with given hyperparameters.
"""

from typing import Any

import numpy as np
from scipy import linalg

from cellqc.estimators.block_scaling import BlockScaler, compute_squared_distances
from cellqc.estimators.kernel_ridge import iter_leave_group_out_scores
from cellqc.estimators.svm import TunedSVC
from cellqc.metrics.folds import make_grouped_folds

Hyperparameters = tuple[float, ...]

# These grids assume rows with a mean squared norm of 1.
GAMMA_GRID = (0.2, 0.6)
RIDGE_GRID = (0.03, 0.15)


class HellingerScaler:
    """Takes square roots, so that Euclidean distance is Hellinger distance, and applies one global scale."""

    def fit(self, X: np.ndarray) -> "HellingerScaler":
        roots = _compute_signed_sqrt(X)
        self.mean = roots.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.scale = float(np.linalg.norm(roots - self.mean)) / len(roots) ** 0.5 or 1.0
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return (_compute_signed_sqrt(X) - self.mean) / self.scale


SCALERS = (HellingerScaler, BlockScaler)


class LeastSquaresMember:
    """A one-versus-rest RBF LS-SVM, tuned in closed form. Hyperparameters are (scaler index, γ, 1/C)."""

    def __init__(self, X: np.ndarray, y: np.ndarray, hyperparameters: Hyperparameters) -> None:
        scaler_index, self.gamma, ridge = hyperparameters
        self.scaler = SCALERS[int(scaler_index)]().fit(X)
        self.X_train = self.scaler.transform(X)
        gram = _compute_kernel(compute_squared_distances(self.X_train, self.X_train), self.gamma)
        gram[np.diag_indices_from(gram)] += ridge
        cholesky_factor = linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
        self.coefficients = linalg.cho_solve(cholesky_factor, _encode_targets(y), check_finite=False)

    def compute_scores(self, X: np.ndarray) -> np.ndarray:
        distances = compute_squared_distances(self.scaler.transform(X), self.X_train)
        return _compute_kernel(distances, self.gamma) @ self.coefficients

    @staticmethod
    def tune(
        X: np.ndarray, y: np.ndarray, groups: np.ndarray, seed: int
    ) -> tuple[Hyperparameters, np.ndarray]:
        targets = _encode_targets(y)
        scores_by_hyperparameters: dict[Hyperparameters, np.ndarray] = {}
        for scaler_index, scaler_class in enumerate(SCALERS):
            X_scaled = scaler_class().fit(X).transform(X)
            distances = compute_squared_distances(X_scaled, X_scaled)
            for gamma in GAMMA_GRID:
                scores = iter_leave_group_out_scores(
                    _compute_kernel(distances, gamma), targets, groups, RIDGE_GRID
                )
                scores_by_hyperparameters |= zip(
                    ((scaler_index, gamma, ridge) for ridge in RIDGE_GRID), scores, strict=True
                )
        return min(scores_by_hyperparameters.items(), key=lambda trial: np.square(trial[1] - targets).sum())


class SupportVectorMember:
    """The SVM of Nanni 2016, tuned on five folds. Hyperparameters are (C, γ); γ = 0 means linear."""

    def __init__(self, X: np.ndarray, y: np.ndarray, hyperparameters: Hyperparameters) -> None:
        cost, gamma = hyperparameters
        self.svm = TunedSVC("rbf" if gamma else "linear", cost, gamma or None).fit(X, y)
        self.svm.svc_.set_params(decision_function_shape="ovo")

    def compute_scores(self, X: np.ndarray) -> np.ndarray:
        """Return each class's smallest pairwise margin. Vote counts would be too coarse to sum."""
        class_count, pairwise_margins = len(self.svm.classes_), self.svm.decision_function(X)
        if class_count == 2:
            return np.column_stack([-pairwise_margins, pairwise_margins])
        first, second = np.triu_indices(class_count, 1)
        margins = np.full((len(X), class_count, class_count), np.inf)
        margins[:, first, second], margins[:, second, first] = pairwise_margins, -pairwise_margins
        return margins.min(axis=2)

    @classmethod
    def tune(
        cls, X: np.ndarray, y: np.ndarray, groups: np.ndarray, seed: int
    ) -> tuple[Hyperparameters, np.ndarray]:
        best_params: dict[str, Any] = TunedSVC("either", random_state=seed).fit(X, y, groups).best_params_
        hyperparameters = best_params["C"], best_params.get("gamma", 0.0)
        scores = np.full((len(y), y.max() + 1), -1.0)
        for train, test in make_grouped_folds(y, groups, seed=seed):
            if np.ptp(y[train]):
                member = cls(X[train], y[train], hyperparameters)
                scores[np.ix_(test, member.svm.classes_)] = member.compute_scores(X[test])
        return hyperparameters, scores


def _compute_signed_sqrt(X: np.ndarray) -> np.ndarray:
    return np.copysign(np.sqrt(np.abs(X)), X)


def _encode_targets(y: np.ndarray) -> np.ndarray:
    return np.where(y[:, None] == np.arange(y.max() + 1), np.float32(1), np.float32(-1))


def _compute_kernel(distances: np.ndarray, gamma: float) -> np.ndarray:
    """Return the RBF kernel plus 1 for the intercept. float32 suffices at these ridges and is twice as
    fast.
    """
    gram = np.float32(-gamma) * distances
    np.exp(gram, out=gram)
    gram += 1
    return gram
