"""Standardization that makes a feature block's weight independent of its width."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from cellqc.features.matrix import Blocks, compute_block_slices

# Clip z-scores, so that an outlier in a feature with low training variance cannot dominate.
MAX_Z_SCORE = 6.0
NEIGHBOR_COUNT = 5
_CHUNK_ROWS = 256


class BlockScaler(TransformerMixin, BaseEstimator):
    """Scales features so that the mean squared norm of the training rows is near 1.

    `weights` maps a block name or a descriptor name to its relative weight, which defaults to 1. A
    descriptor's weight is divided among its blocks. Constant columns get no weight.
    """

    def __init__(self, blocks: Blocks | None = None, weights: dict[str, float] | None = None) -> None:
        self.blocks = blocks
        self.weights = weights

    def fit(self, X: Any, y: Any = None) -> "BlockScaler":
        X = validate_data(self, X, dtype=[np.float64, np.float32])
        self.mean_ = X.mean(axis=0, dtype=np.float64)
        sum_of_squares = sum(
            ((X[start : start + _CHUNK_ROWS] - self.mean_) ** 2).sum(axis=0)
            for start in range(0, len(X), _CHUNK_ROWS)
        )
        std = np.sqrt(sum_of_squares / len(X))
        has_variance = std > 1e-6 * np.abs(self.mean_)
        self.std_ = np.where(has_variance, std, 1.0)
        blocks = self.blocks or (("all", X.shape[1]),)
        column_weights = np.zeros(X.shape[1])
        for (name, _), columns in zip(blocks, compute_block_slices(blocks), strict=True):
            column_weights[columns] = (
                has_variance[columns]
                * self._get_block_weight(name, blocks)
                / max(has_variance[columns].sum(), 1)
            )
        self.factor_ = np.sqrt(column_weights / (column_weights.sum() or 1.0))
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        scaled = X - self.mean_.astype(X.dtype)
        scaled /= self.std_.astype(X.dtype)
        np.clip(scaled, -MAX_Z_SCORE, MAX_Z_SCORE, out=scaled)
        scaled *= self.factor_.astype(X.dtype)
        return scaled

    def _get_block_weight(self, block: str, blocks: Blocks) -> float:
        weights, descriptor = self.weights or {}, block.partition("/")[0]
        if block in weights or descriptor not in weights:
            return weights.get(block, 1.0)
        return weights[descriptor] / sum(name.partition("/")[0] == descriptor for name, _ in blocks)


def compute_squared_norms(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def compute_squared_distances(
    queries: np.ndarray, references: np.ndarray, reference_squared_norms: np.ndarray | None = None
) -> np.ndarray:
    """Return queries × references distances. Pass `reference_squared_norms` to reuse them across calls."""
    distances = queries @ references.T
    distances *= -2
    distances += compute_squared_norms(queries)[:, None]
    distances += (
        compute_squared_norms(references) if reference_squared_norms is None else reference_squared_norms
    )
    return np.maximum(distances, 0, out=distances)


def compute_neighbor_spacings(distances: np.ndarray) -> np.ndarray:
    """Return each row's mean squared distance to its nearest neighbors. `distances` includes the row
    itself.
    """
    neighbor_count = min(NEIGHBOR_COUNT, distances.shape[1] - 1)
    return np.partition(distances, neighbor_count, axis=1)[:, : neighbor_count + 1].sum(axis=1) / max(
        neighbor_count, 1
    )
