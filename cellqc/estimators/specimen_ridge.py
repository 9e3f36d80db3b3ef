"""Kernel ridge on specimens: an RBF kernel on their texture, plus a linear kernel on their morphology."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from cellqc.estimators.block_scaling import BlockScaler, compute_neighbor_spacings, compute_squared_distances
from cellqc.estimators.kernel_ridge import compute_kernel, iter_leave_group_out_scores
from cellqc.features.matrix import Blocks

MORPHOLOGY_WEIGHT_GRID = (0.1, 0.3, 1.0)
RIDGE_GRID = (0.1, 0.3, 1.0, 3.0)
_MAX_Z_SCORE = 3.0


@dataclass(frozen=True)
class TextureKernel:
    """The settings of the recipe's field classifier. Columns after `blocks` are morphology."""

    blocks: Blocks
    block_weights: dict[str, float] | None
    gamma: float

    @property
    def column_count(self) -> int:
        return sum(width for _, width in self.blocks)


@dataclass(frozen=True, eq=False)
class SpecimenRidge:
    """A fitted classifier. A morphology value of NaN counts as the training mean."""

    texture_kernel: TextureKernel
    values: np.ndarray
    sample_weights: np.ndarray
    # Training rows x classes.
    coefficients: np.ndarray
    morphology_weight: float
    ridge: float

    def predict_scores(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return samples × classes scores, and the squared texture distances to the training rows."""
        texture = self._scaler.transform(values[:, : self.texture_kernel.column_count])
        distances = compute_squared_distances(texture, self._scaled_texture)
        gram = self._compute_gram(distances, values, self.morphology_weight)
        return gram @ self.coefficients, distances

    @cached_property
    def spacings(self) -> np.ndarray:
        return compute_neighbor_spacings(self._training_distances)

    @cached_property
    def _scaler(self) -> BlockScaler:
        settings = self.texture_kernel
        return BlockScaler(settings.blocks, settings.block_weights).fit(
            self.values[:, : settings.column_count]
        )

    @cached_property
    def _scaled_texture(self) -> np.ndarray:
        return self._scaler.transform(self.values[:, : self.texture_kernel.column_count])

    @cached_property
    def _training_distances(self) -> np.ndarray:
        return compute_squared_distances(self._scaled_texture, self._scaled_texture)

    def _compute_gram(
        self, distances: np.ndarray, values: np.ndarray, morphology_weight: float
    ) -> np.ndarray:
        linear = self._standardize_morphology(values) @ self._standardize_morphology(self.values).T
        return compute_kernel(distances, self.texture_kernel.gamma) + morphology_weight * linear

    def _standardize_morphology(self, values: np.ndarray) -> np.ndarray:
        columns = np.s_[:, self.texture_kernel.column_count :]
        training_morphology = self.values[columns].astype(np.float64)
        weights = self.sample_weights[:, None] * ~np.isnan(training_morphology)
        weights /= np.maximum(weights.sum(axis=0), 1e-12)
        mean = np.nansum(weights * training_morphology, axis=0)
        std = np.sqrt(np.nansum(weights * (training_morphology - mean) ** 2, axis=0))
        z_scores = np.nan_to_num((values[columns] - mean) / np.where(std > 1e-6, std, np.inf))
        return z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE) / np.sqrt(training_morphology.shape[1])

    @classmethod
    def fit(
        cls,
        texture_kernel: TextureKernel,
        values: np.ndarray,
        labels: np.ndarray,
        class_count: int,
        groups: np.ndarray,
        sample_weights: np.ndarray,
    ) -> "SpecimenRidge":
        """Fit with the morphology weight and ridge that minimize the leave-one-group-out squared hinge
        loss.
        """
        unfitted = cls(texture_kernel, values, sample_weights, np.empty(0), 0.0, 0.0)
        targets = np.where(labels[:, None] == np.arange(class_count), 1.0, -1.0)
        sqrt_weights = np.sqrt(sample_weights)[:, None]
        grams = {
            weight: unfitted._compute_gram(unfitted._training_distances, values, weight)
            for weight in MORPHOLOGY_WEIGHT_GRID
        }
        losses = [
            np.sum(np.maximum(sqrt_weights - scores * targets, 0) ** 2)
            for gram in grams.values()
            for scores in iter_leave_group_out_scores(
                sqrt_weights * gram * sqrt_weights.T, sqrt_weights * targets, groups, RIDGE_GRID
            )
        ]
        weight, ridge = list(product(MORPHOLOGY_WEIGHT_GRID, RIDGE_GRID))[int(np.argmin(losses))]
        coefficients = np.linalg.solve(grams[weight] + np.diag(ridge / sample_weights), targets)
        return replace(unfitted, coefficients=coefficients, morphology_weight=weight, ridge=ridge)


def compute_balanced_weights(labels: np.ndarray, groups: np.ndarray, field_counts: np.ndarray) -> np.ndarray:
    """Return weights with mean 1 whose totals are equal across classes, and across groups within a class.

    Parts of a colony that could not be stitched divide its weight in proportion to `field_counts`.
    """
    units = np.unique(np.column_stack([labels, groups]), axis=0, return_inverse=True)[1].ravel()
    weights = field_counts / np.bincount(units, field_counts)[units]
    weights /= np.bincount(labels, weights)[labels]
    return weights / weights.mean()
