"""Distances from samples to the training rows, in the block-scaled feature space."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from cellqc.features.matrix import Blocks
from cellqc.registry import Recipe

_CHUNK_ROW_COUNT = 1000


class SimilarityIndex:
    def __init__(self, values: np.ndarray, blocks: Blocks, recipe: Recipe) -> None:
        # scikit-learn takes a second to import, and a page that only shows results has no use for it.
        from cellqc.estimators.block_scaling import BlockScaler, compute_squared_norms

        weights = recipe.learner.settings.get("weights")
        self._scaler = BlockScaler(blocks, weights if isinstance(weights, dict) else None).fit(values)
        self._training_values = self._scaler.transform(values)
        self._squared_norms = compute_squared_norms(self._training_values)

    def iter_distance_chunks(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the squared distances from `values` to the training rows, `_CHUNK_ROW_COUNT` rows at a
        time.
        """
        return (
            self._compute_squared_distances(values[start : start + _CHUNK_ROW_COUNT])
            for start in range(0, len(values), _CHUNK_ROW_COUNT)
        )

    @cached_property
    def spacings(self) -> np.ndarray:
        """Each training row's mean squared distance to its nearest neighbors."""
        from cellqc.estimators.block_scaling import compute_neighbor_spacings, compute_squared_distances

        chunks = (
            self._training_values[start : start + _CHUNK_ROW_COUNT]
            for start in range(0, len(self._training_values), _CHUNK_ROW_COUNT)
        )
        return np.concatenate(
            [
                compute_neighbor_spacings(
                    compute_squared_distances(chunk, self._training_values, self._squared_norms)
                )
                for chunk in chunks
            ]
        )

    def rank_by_distance(self, vector: np.ndarray) -> np.ndarray:
        """Return the indices of the training rows, nearest to `vector` first."""
        return np.argsort(self._compute_squared_distances(vector[None])[0], kind="stable")

    def _compute_squared_distances(self, values: np.ndarray) -> np.ndarray:
        from cellqc.estimators.block_scaling import compute_squared_distances

        return compute_squared_distances(
            self._scaler.transform(values), self._training_values, self._squared_norms
        )
