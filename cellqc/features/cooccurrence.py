"""The compiled loops of Haralick's features."""

import numpy as np
from numba import njit

GRAY_LEVEL_COUNT = 256


@njit(nogil=True, cache=True)
def count_pairs(
    levels: np.ndarray, mask: np.ndarray | None, row_offset: int, column_offset: int
) -> np.ndarray:
    counts = np.zeros((GRAY_LEVEL_COUNT, GRAY_LEVEL_COUNT), np.uint32)
    height, width = levels.shape
    start, stop = max(0, -column_offset), width - max(0, column_offset)
    for row in range(height - row_offset):
        first_levels, second_levels = (
            levels[row, start:stop],
            levels[row + row_offset, start + column_offset : stop + column_offset],
        )
        if mask is None:
            for index in range(len(first_levels)):
                counts[first_levels[index], second_levels[index]] += 1
        else:
            first_mask, second_mask = (
                mask[row, start:stop],
                mask[row + row_offset, start + column_offset : stop + column_offset],
            )
            for index in range(len(first_levels)):
                counts[first_levels[index], second_levels[index]] += first_mask[index] & second_mask[index]
    return counts


@njit(nogil=True, cache=True)
def _compute_moments(probabilities: np.ndarray) -> tuple[float, float, float]:
    """Return the mean, variance and entropy of a distribution over 0, 1, 2, ..."""
    values = np.arange(len(probabilities))
    mean = (values * probabilities).sum()
    nonzero = probabilities[probabilities > 0]
    return mean, ((values - mean) ** 2 * probabilities).sum(), -(nonzero * np.log2(nonzero)).sum()


@njit(nogil=True, cache=True)
def compute_matrix_features(counts: np.ndarray, min_level: int, max_level: int) -> np.ndarray:
    marginal, sums, differences = (
        np.zeros(GRAY_LEVEL_COUNT),
        np.zeros(2 * GRAY_LEVEL_COUNT),
        np.zeros(GRAY_LEVEL_COUNT),
    )
    energy = entropy = 0.0
    total = 2.0 * counts[min_level : max_level + 1].sum()
    # The matrix is symmetric, so each cell off the diagonal stands for two.
    for i in range(min_level, max_level + 1):
        for j in range(i, max_level + 1):
            if counts[i, j] or counts[j, i]:
                probability = (counts[i, j] + counts[j, i]) / total
                pair_probability = probability if i == j else 2 * probability
                marginal[i] += pair_probability / 2
                marginal[j] += pair_probability / 2
                sums[i + j] += pair_probability
                differences[j - i] += pair_probability
                energy += pair_probability * probability
                entropy -= pair_probability * np.log2(probability)
    _, variance, marginal_entropy = _compute_moments(marginal)
    sum_average, sum_variance, sum_entropy = _compute_moments(sums)
    mean_difference, difference_variance, difference_entropy = _compute_moments(differences)
    contrast = difference_variance + mean_difference**2
    information = max(2 * marginal_entropy - entropy, 0.0)
    return np.array(
        [
            energy,
            contrast,
            1 - contrast / (2 * variance) if variance > 0 else 1.0,
            variance,
            (differences / (1 + np.arange(GRAY_LEVEL_COUNT) ** 2)).sum(),
            sum_average,
            sum_variance,
            sum_entropy,
            entropy,
            difference_variance,
            difference_entropy,
            -information / marginal_entropy if marginal_entropy > 0 else 0.0,
            np.sqrt(1 - np.exp(-2 * information)),
        ]
    )
