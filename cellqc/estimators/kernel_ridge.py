"""The default classifier: RBF kernel ridge on one-hot targets, tuned in closed form."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from cellqc.estimators.block_scaling import (
    BlockScaler,
    compute_neighbor_spacings,
    compute_squared_distances,
    compute_squared_norms,
)
from cellqc.estimators.nuisance import compute_nuisance_axes, project_out
from cellqc.features.matrix import Blocks
from cellqc.metrics.calibration import fit_temperature_scaling

GAMMA_GRID = (0.2, 0.5, 1.0)
RIDGE_GRID = (0.003, 0.03, 0.1, 0.3, 1.0)
MAX_TUNING_ROWS = 2000
_CHUNK_ROWS, _MAX_DIRECT_SIZE = 2000, 64
# The fraction of `most_centres` that a sketched fit keeps.
_SKETCHED_CENTER_FRACTION = 0.75
# A nuisance is informative, and is kept, if its removal multiplies the leave-one-group-out loss by more than this.
_MAX_NUISANCE_LOSS_RATIO = 1.25
_MAX_NUISANCE_TEST_ROWS = 300


def compute_kernel(distances: np.ndarray, gamma: float) -> np.ndarray:
    """Return the RBF kernel of squared `distances`, plus 1 for the intercept."""
    return np.exp(-gamma * distances, dtype=np.float64) + 1


def compute_inverse_cholesky(system: np.ndarray) -> np.ndarray:
    """Return the upper triangular R with R·Rᵀ = system⁻¹.

    It is computed by block recursion, since the LAPACK routine would hold the GIL.
    """
    if len(system) <= _MAX_DIRECT_SIZE:
        return np.linalg.inv(np.linalg.cholesky(system).T)
    half, root = len(system) // 2, np.zeros_like(system)
    upper_block = root[:half, :half] = compute_inverse_cholesky(system[:half, :half])
    cross_block = upper_block.T @ system[:half, half:]
    lower_block = root[half:, half:] = compute_inverse_cholesky(
        system[half:, half:] - cross_block.T @ cross_block
    )
    root[:half, half:] = -(upper_block @ cross_block) @ lower_block
    return root


def iter_leave_group_out_scores(
    gram: np.ndarray, targets: np.ndarray, groups: np.ndarray, ridges: tuple[float, ...]
) -> Iterator[np.ndarray]:
    """Yield, for each of `ridges`, every row's scores from a fit without its group: y − (G_SS)⁻¹ (G y)_S."""
    order = np.argsort(groups, kind="stable")
    _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
    rows_by_group_size = [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]
    for ridge in ridges:
        system = gram.copy()
        system[np.diag_indices_from(system)] += ridge
        # For the few ridges that are tried, this is quicker than one eigendecomposition.
        root = compute_inverse_cholesky(system)
        coefficients, scores = root @ (root.T @ targets), targets.copy()
        for rows in rows_by_group_size:
            group_roots = root[rows]
            scores[rows] -= np.linalg.solve(group_roots @ group_roots.swapaxes(1, 2), coefficients[rows])
        yield scores


def sample_balanced_rows(class_indices: np.ndarray, max_count: int, seed: int) -> np.ndarray:
    """Sample up to `max_count` rows, round-robin over the classes, so that rare classes are kept entirely."""
    shuffled_rows = np.random.default_rng(seed).permutation(len(class_indices))
    rank_in_class = np.empty(len(class_indices))
    for class_index in np.unique(class_indices):
        rows = shuffled_rows[class_indices[shuffled_rows] == class_index]
        rank_in_class[rows] = np.arange(len(rows))
    return np.sort(np.argsort(rank_in_class, kind="stable")[:max_count])


class BlockKernelRidge(ClassifierMixin, BaseEstimator):
    """Unless given, `gamma` and `ridge` minimize the calibrated leave-one-group-out log loss.

    Above `most_centres` rows, the fit uses all rows but only that many kernel centers (Nyström). If
    `sketch` is given, such a fit also reduces the features to that many by a random signed sum, which
    preserves distances to within a few percent, and uses fewer centers.
    """

    def __init__(
        self,
        blocks: Blocks | None = None,
        weights: dict[str, float] | None = None,
        gamma: float | None = None,
        ridge: float | None = None,
        most_centres: int = 4000,
        random_state: int = 0,
        sketch: int | None = None,
    ) -> None:
        self.blocks = blocks
        self.weights = weights
        self.gamma = gamma
        self.ridge = ridge
        self.most_centres = most_centres
        self.random_state = random_state
        self.sketch = sketch

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        label_weights: Any = None,
        rows: Any = None,
        nuisance_shifts: Any = None,
    ) -> "BlockKernelRidge":
        """Fit with each row's error weighted by `label_weights`. Tuning uses only the highest-weight rows.

        If `rows` is given, only those rows of `X` are used, which avoids copying a large matrix.
        Each row of `nuisance_shifts` is a change to a sample that should not change its class. Their span is
        projected out of the features, unless the classes depend on it.
        """
        if rows is None or not self._uses_sketch(len(rows)):
            X, y = validate_data(self, X if rows is None else X[rows], y, dtype=[np.float64, np.float32])
            rows = np.arange(len(X))
        self.n_features_in_ = X.shape[1]
        check_classification_targets(y)
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        targets = np.where(class_indices[:, None] == np.arange(len(self.classes_)), 1.0, -1.0)
        groups = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
        center_count = round(
            self.most_centres * (_SKETCHED_CENTER_FRACTION if self._uses_sketch(len(y)) else 1)
        )
        self.center_rows_ = sample_balanced_rows(class_indices, center_count, self.random_state)
        self._fit_scaler(X, rows)
        self.nuisance_axes_ = np.empty((0, X.shape[1]), np.float32)
        if nuisance_shifts is not None:
            sample = sample_balanced_rows(class_indices, _MAX_NUISANCE_TEST_ROWS, self.random_state)
            self._fit_nuisance_axes(nuisance_shifts, X[rows[sample]], targets[sample], groups[sample])
        self._fit_centers(X, rows)
        distances = compute_squared_distances(self.centers_, self.centers_)
        self.spacings_ = compute_neighbor_spacings(distances)
        label_weights = np.ones(len(y)) if label_weights is None else np.asarray(label_weights)
        top_weight_centers = np.flatnonzero(
            label_weights[self.center_rows_] == label_weights[self.center_rows_].max()
        )
        tuning_centers = top_weight_centers[
            sample_balanced_rows(
                class_indices[self.center_rows_[top_weight_centers]], MAX_TUNING_ROWS, self.random_state
            )
        ]
        tuning_rows = self.center_rows_[tuning_centers]
        self.gamma_, self.ridge_ = self._tune(
            distances[np.ix_(tuning_centers, tuning_centers)], targets[tuning_rows], groups[tuning_rows]
        )
        gram = compute_kernel(distances, self.gamma_)
        if len(self.centers_) == len(y):
            self.coefficients_ = np.linalg.solve(gram + np.diag(self.ridge_ / label_weights), targets)
        else:
            self.coefficients_ = self._solve_nystroem(X, rows, targets, label_weights, gram)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        scores = self._compute_scores(X)
        return scores[:, 1] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        class_indices = self._compute_scores(X).argmax(axis=1)
        return self.classes_[class_indices]

    @property
    def best_params_(self) -> dict[str, float]:
        return {"gamma": self.gamma_, "ridge": self.ridge_}

    def get_fitted_state(self) -> dict[str, np.ndarray]:
        hyperparameters = np.array([self.gamma_, self.ridge_])
        fitted_arrays = {"centre_rows": self.center_rows_, "coefficients": self.coefficients_}
        if len(self.nuisance_axes_):
            fitted_arrays["nuisance_axes"] = self.nuisance_axes_
        return {"chosen": hyperparameters, "spacings": self.spacings_} | fitted_arrays

    def restore(self, X: np.ndarray, y: np.ndarray, state: dict[str, np.ndarray]) -> "BlockKernelRidge":
        """Restore the fit from the training data and the `state` from `get_fitted_state`."""
        self.classes_, self.n_features_in_ = np.unique(y), X.shape[1]
        self.gamma_, self.ridge_ = state["chosen"].tolist()
        self.center_rows_, self.coefficients_ = state["centre_rows"], state["coefficients"]
        self.spacings_ = state["spacings"]
        self.nuisance_axes_ = state.get("nuisance_axes", np.empty((0, X.shape[1]), np.float32))
        self._fit_scaler(X, np.arange(len(X)))
        self._fit_centers(X, np.arange(len(X)))
        return self

    def _uses_sketch(self, row_count: int) -> bool:
        return self.sketch is not None and row_count > self.most_centres

    def _fit_scaler(self, X: np.ndarray, rows: np.ndarray) -> None:
        self.scaler_ = BlockScaler(self.blocks, self.weights).fit(
            X[rows[self.center_rows_]] if self._uses_sketch(len(rows)) else X
        )

    def _fit_nuisance_axes(
        self, shifts: np.ndarray, X: np.ndarray, targets: np.ndarray, groups: np.ndarray
    ) -> None:
        gamma, ridge = self.gamma or GAMMA_GRID[1], self.ridge or RIDGE_GRID[1]

        def compute_loss(values: np.ndarray) -> float:
            gram = compute_kernel(compute_squared_distances(values, values), gamma)
            (scores,) = iter_leave_group_out_scores(gram, targets, groups, (ridge,))
            return float(np.mean((scores - targets) ** 2))

        scaled = self.scaler_.transform(X)
        axes = compute_nuisance_axes(self.scaler_.transform(self.scaler_.mean_ + shifts))
        if compute_loss(project_out(scaled, axes)) <= _MAX_NUISANCE_LOSS_RATIO * compute_loss(scaled):
            self.nuisance_axes_ = axes

    def _fit_centers(self, X: np.ndarray, rows: np.ndarray) -> None:
        centers, self.sketch_signs_ = X[rows[self.center_rows_]], None
        if self.sketch and self._uses_sketch(len(rows)) and self.sketch < X.shape[1]:
            # NumPy guarantees that the `RandomState` stream never changes, which saved models rely on.
            self.sketch_signs_ = np.random.RandomState(0).choice(np.array([-1, 1], np.float32), X.shape[1])
        chunks = [
            self._transform(centers[start : start + _CHUNK_ROWS])
            for start in range(0, len(centers), _CHUNK_ROWS)
        ]
        self.centers_ = np.concatenate(chunks)
        self.center_squared_norms_ = compute_squared_norms(self.centers_)

    def _transform(self, X: np.ndarray) -> np.ndarray:
        scaled = project_out(self.scaler_.transform(X), self.nuisance_axes_)
        if self.sketch_signs_ is None or not self.sketch:
            return scaled
        scaled *= self.sketch_signs_
        sketched = scaled[:, : self.sketch].copy()
        for start in range(self.sketch, scaled.shape[1], self.sketch):
            segment = scaled[:, start : start + self.sketch]
            sketched[:, : segment.shape[1]] += segment
        return sketched

    def _tune(self, distances: np.ndarray, targets: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
        if self.gamma is not None and self.ridge is not None:
            return self.gamma, self.ridge
        ridges = RIDGE_GRID if self.ridge is None else (self.ridge,)
        losses = {
            (gamma, ridge): fit_temperature_scaling(scores, targets.argmax(axis=1))[1]
            for gamma in (GAMMA_GRID if self.gamma is None else (self.gamma,))
            for ridge, scores in zip(
                ridges,
                iter_leave_group_out_scores(compute_kernel(distances, gamma), targets, groups, ridges),
                strict=True,
            )
        }
        return min(losses, key=losses.__getitem__)

    def iter_distance_chunks(self, X: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the squared distances from the rows of `X` to the centers, in chunks of rows."""
        for start in range(0, len(X), _CHUNK_ROWS):
            yield compute_squared_distances(
                self._transform(X[start : start + _CHUNK_ROWS]), self.centers_, self.center_squared_norms_
            )

    def score_distances(self, distances: np.ndarray) -> np.ndarray:
        """Return samples × classes scores, given squared `distances` to the centers."""
        return compute_kernel(distances, self.gamma_) @ self.coefficients_

    def _solve_nystroem(
        self,
        X: np.ndarray,
        rows: np.ndarray,
        targets: np.ndarray,
        label_weights: np.ndarray,
        gram: np.ndarray,
    ) -> np.ndarray:
        # The jitter keeps duplicate centers from making the system singular.
        system = self.ridge_ * (gram + 1e-3 * np.eye(len(gram)))
        right_hand_side = np.zeros((len(gram), targets.shape[1]))
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            sqrt_weights = np.sqrt(label_weights[chunk, None])
            kernel_block = compute_kernel(next(self.iter_distance_chunks(X[rows[chunk]])), self.gamma_)
            kernel_block *= sqrt_weights
            system += kernel_block.T @ kernel_block
            right_hand_side += kernel_block.T @ (targets[chunk] * sqrt_weights)
        return np.linalg.solve(system, right_hand_side)

    def _compute_scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        return np.concatenate([self.score_distances(distances) for distances in self.iter_distance_chunks(X)])
