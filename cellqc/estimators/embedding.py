"""Unsupervised dimensionality reduction, computed once so that each labeling round trains quickly."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import eigh
from sklearn.base import BaseEstimator
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from cellqc.core.errors import InsufficientLabelsError
from cellqc.estimators.block_scaling import BlockScaler
from cellqc.features.matrix import Blocks
from cellqc.registry import Recipe

# Part of the cache key of embeddings. Increment it whenever their values change.
EMBEDDING_VERSION = 1
# The reduction is fitted on at most this many rows, so that its cost is linear in the rest.
MAX_LANDMARKS = 1500
MAX_COMPONENTS = 256
KERNEL_RANK = 384
GAMMA = 1.0
NEIGHBOR_COUNT = 8
# `Embedding.compact_features` holds the raw features up to this width, and otherwise this many components.
COMPACT_WIDTH = 48
CHUNK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Embedding:
    """Reduced features, with one row per sample.

    `points` are principal components scaled to unit norm. Dot products of `kernel_features` rows
    approximate their RBF kernel. `compact_features` holds the inputs for the classifiers of Sigdel 2014.
    `neighbor_indices` lists each row's nearest neighbors.
    """

    points: np.ndarray
    kernel_features: np.ndarray
    compact_features: np.ndarray
    neighbor_indices: np.ndarray

    def __len__(self) -> int:
        return len(self.points)

    def select_rows(self, rows: np.ndarray) -> "Embedding":
        return Embedding(
            self.points[rows],
            self.kernel_features[rows],
            self.compact_features[rows],
            _find_nearest_neighbors(self.points[rows]),
        )


class Embedder(BaseEstimator):
    """Fits an `Embedding`. `weights` are block weights, as in `BlockScaler`."""

    def __init__(
        self,
        blocks: Blocks | None = None,
        weights: dict[str, float] | None = None,
        random_state: int = 0,
        landmarks: int = MAX_LANDMARKS,
    ) -> None:
        self.blocks = blocks
        self.weights = weights
        self.random_state = random_state
        self.landmarks = landmarks

    def fit(self, X: np.ndarray) -> Self:
        if len(X) < 2:
            raise InsufficientLabelsError("At least two images are needed. Add more.")
        shuffled_rows = np.random.default_rng(self.random_state).permutation(len(X))
        landmarks = X[np.sort(shuffled_rows[: self.landmarks])]
        self.scaler_ = BlockScaler(self.blocks, self.weights).fit(landmarks)
        scaled = self._scale(landmarks)
        variances, directions = _compute_leading_eigenpairs(scaled @ scaled.T, MAX_COMPONENTS)
        # Partial whitening keeps the first components, often illumination or size, from dominating.
        component_scales = variances**0.45 / (float(np.sqrt(np.sum(variances**0.9) / len(scaled))) or 1.0)
        self.axes_ = scaled.T @ (directions * component_scales / variances)
        self.landmarks_ = _project_to_sphere(directions * component_scales)
        variances, directions = _compute_leading_eigenpairs(
            rbf_kernel(self.landmarks_, gamma=GAMMA), KERNEL_RANK
        )
        self.kernel_axes_ = directions / np.sqrt(variances)
        self.kernel_mean_ = (directions * np.sqrt(variances)).mean(axis=0)
        return self

    def transform(self, X: np.ndarray) -> Embedding:
        starts = range(0, len(X), CHUNK_ROWS)
        points = np.vstack([self._project(X[start : start + CHUNK_ROWS]) for start in starts])
        kernel = np.vstack(
            [self._compute_kernel_features(points[start : start + CHUNK_ROWS]) for start in starts]
        )
        compact = X if X.shape[1] <= COMPACT_WIDTH else points[:, :COMPACT_WIDTH]
        return Embedding(points, kernel, np.array(compact, dtype=np.float32), _find_nearest_neighbors(points))

    def fit_transform(self, X: np.ndarray) -> Embedding:
        return self.fit(X).transform(X)

    def _scale(self, X: np.ndarray) -> np.ndarray:
        return self.scaler_.transform(X).astype(np.float32, copy=False)

    def _project(self, X: np.ndarray) -> np.ndarray:
        return _project_to_sphere(self._scale(X) @ self.axes_)

    def _compute_kernel_features(self, points: np.ndarray) -> np.ndarray:
        centered = rbf_kernel(points, self.landmarks_, gamma=GAMMA) @ self.kernel_axes_ - self.kernel_mean_
        # A column of ones gives a linear model its intercept.
        return np.pad(centered, ((0, 0), (0, 1)), constant_values=1)


def create_embedder(recipe: Recipe, blocks: Blocks, seed: int = 0) -> Embedder:
    """Create an embedder with the same block weights as the classifier of `recipe`."""
    weights = recipe.learner.settings.get("weights")
    return Embedder(blocks, weights if isinstance(weights, dict) else None, seed)


def _project_to_sphere(components: np.ndarray) -> np.ndarray:
    # The constant column preserves a row's distance from the center, which normalization would discard.
    return normalize(np.pad(components, ((0, 0), (0, 1)), constant_values=0.3))


def _compute_leading_eigenpairs(gram: np.ndarray, max_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `max_count` of the largest eigenvalues above rounding error, and their eigenvectors."""
    eigenvalues, eigenvectors = eigh(gram, driver="evd", check_finite=False)
    selected_indices = np.flatnonzero(eigenvalues > max(eigenvalues[-1] * 1e-5, 1e-12))[::-1][:max_count]
    return eigenvalues[selected_indices], eigenvectors[:, selected_indices]


def _find_nearest_neighbors(points: np.ndarray) -> np.ndarray:
    if len(points) < 2:
        return np.zeros((len(points), 0), dtype=int)
    index = NearestNeighbors(n_neighbors=min(NEIGHBOR_COUNT, len(points) - 1), algorithm="brute")
    return index.fit(points[:, :96]).kneighbors(return_distance=False)
