"""The seven distance metrics of Joutsijoki 2016: equal to SciPy's `cdist`, at matrix-product speed."""

import numpy as np
from numba import njit

METRIC_TITLES = {
    "chebyshev": "Chebyshev",
    "cityblock": "cityblock",
    "correlation": "correlation",
    "cosine": "cosine",
    "euclidean": "Euclidean",
    "seuclidean": "standardised Euclidean",
    "spearman": "Spearman",
}
# A squared distance below this fraction of the squared norms is rounding error.
RELATIVE_TOLERANCE = 1e-13


def compute_squared_distances(queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return queries × references squared distances, which are exactly 0 between duplicates."""
    squared_norm_sums = np.add.outer(
        np.einsum("ij,ij->i", queries, queries), np.einsum("ij,ij->i", references, references)
    )
    squared_distances = squared_norm_sums - 2 * (queries @ references.T)
    squared_distances[squared_distances < RELATIVE_TOLERANCE * squared_norm_sums] = 0
    return squared_distances


def transform_for_metric(X: np.ndarray, metric: str, X_train: np.ndarray) -> np.ndarray:
    """Prepare `X` for `compute_distances`. `X_train` provides the standard deviations for "seuclidean"."""
    if metric == "seuclidean":
        std = X_train.std(axis=0, ddof=1)
        return X / np.where(np.ptp(X_train, axis=0) > 0, std, 1)
    if metric == "spearman":
        from scipy.stats import rankdata

        X = rankdata(X, axis=1)
    if metric in ("spearman", "correlation"):
        X = X - X.mean(axis=1, keepdims=True)
    if metric in ("spearman", "correlation", "cosine"):
        norms = np.linalg.norm(X, axis=1, keepdims=True)
        X = X / np.where(norms > 0, norms, 1)
    return np.ascontiguousarray(X)


def compute_distances(queries: np.ndarray, references: np.ndarray, metric: str) -> np.ndarray:
    """Return queries × references distances between outputs of `transform_for_metric`.

    The result is float32, so that rounding error does not break ties.
    """
    if metric in ("cityblock", "chebyshev"):
        return _compute_coordinate_distances(
            queries, np.ascontiguousarray(references.T), metric == "chebyshev"
        )
    if metric in ("euclidean", "seuclidean"):
        return np.sqrt(compute_squared_distances(queries, references)).astype(np.float32)
    cosine_distances = 1 - queries @ references.T
    return np.where(cosine_distances < RELATIVE_TOLERANCE, 0, cosine_distances).astype(np.float32)


@njit(nogil=True, cache=True)
def _compute_coordinate_distances(queries: np.ndarray, columns: np.ndarray, is_chebyshev: bool) -> np.ndarray:
    distances = np.zeros((len(queries), columns.shape[1]))
    # Process queries in blocks that share each pass over `columns`, which does not fit in the CPU cache.
    for start in range(0, len(queries), 16):
        for feature in range(len(columns)):
            column = columns[feature]
            for query in range(start, min(start + 16, len(queries))):
                query_distances, value = distances[query], queries[query, feature]
                for row in range(len(column)):
                    difference = abs(column[row] - value)
                    query_distances[row] = (
                        max(query_distances[row], difference)
                        if is_chebyshev
                        else query_distances[row] + difference
                    )
    return distances.astype(np.float32)
