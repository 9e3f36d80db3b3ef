"""Paired permutation tests between methods that were evaluated on the same samples.

Under the null hypothesis, two methods' results are exchangeable within a group, so differences are tested
by flipping the signs of whole groups.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from cellqc.metrics.classification import Interval

PERMUTATION_COUNT = 4000
SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class PairedDifference:
    """The first method's accuracy minus the second's, with its 95% interval and two-sided p-value."""

    difference: float
    interval: Interval
    p_value: float


def _sum_by_group(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    group_indices = np.unique(groups, return_inverse=True)[1]
    return np.array([np.bincount(group_indices, row) for row in values])


def _compute_sign_flipped_totals(group_sums: np.ndarray, seed: int) -> np.ndarray:
    """Return permutations × methods totals. Row 0 is the observed sign pattern.

    All sign patterns are enumerated if there are at most `PERMUTATION_COUNT`; otherwise they are sampled.
    """
    group_count = group_sums.shape[1]
    if 2**group_count <= PERMUTATION_COUNT:
        flips = np.arange(2**group_count)[:, None] >> np.arange(group_count) & 1
    else:
        flips = np.random.default_rng(seed).integers(2, size=(PERMUTATION_COUNT, group_count), dtype=np.int8)
        flips[0] = 0
    return np.concatenate([(1 - 2 * chunk) @ group_sums.T for chunk in np.array_split(flips, 16)])


def compute_paired_difference(
    first_correctness: np.ndarray, second_correctness: np.ndarray, groups: np.ndarray, seed: int = 0
) -> PairedDifference:
    """Compare two methods, given each sample's fraction of correct predictions under each."""
    differences = first_correctness - second_correctness
    totals = np.abs(_compute_sign_flipped_totals(_sum_by_group(differences[None], groups), seed))
    mean = float(differences.mean())
    residuals = _sum_by_group(differences[None] - mean, groups)[0]
    degrees_of_freedom = max(len(residuals) - 1, 1)
    half_width = float(
        stdtrit(degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL / 2)
        * np.sqrt(np.sum(residuals**2) * (1 + 1 / degrees_of_freedom))
        / len(differences)
    )
    p_value = float(np.mean(totals >= totals[0] - 1e-9))
    return PairedDifference(mean, (max(mean - half_width, -1), min(mean + half_width, 1)), p_value)


def find_best_method_candidates(correctness: np.ndarray, groups: np.ndarray, seed: int = 0) -> np.ndarray:
    """Return a mask of the methods that no other method significantly outperforms.

    `correctness` is methods × samples. The mask includes the best method with a probability of about 95%,
    however many methods are compared.
    """
    group_sums = _sum_by_group(correctness, groups)
    totals, is_candidate = _compute_sign_flipped_totals(group_sums, seed), []
    for method in range(len(group_sums)):
        difference_norms = np.linalg.norm(group_sums - group_sums[method], axis=1)
        max_statistics = (
            (totals - totals[:, [method]]) / np.where(difference_norms > 1e-9, difference_norms, np.inf)
        ).max(axis=1)
        is_candidate.append(np.mean(max_statistics >= max_statistics[0] - 1e-9) > SIGNIFICANCE_LEVEL)
    return np.array(is_candidate)
