"""Comparing methods across data sets: Wilcoxon's signed-rank test with Holm's correction."""

import numpy as np
from scipy.stats import permutation_test, rankdata, wilcoxon

_MAX_EXACT_SAMPLE_COUNT = 13


def compute_signed_rank_p_value(differences: np.ndarray) -> float:
    """Return the two-sided p-value. Zero differences are dropped, and equal magnitudes share a rank."""
    # Round so that floating-point error does not break ties, such as 0.3 − 0.2 and 0.2 − 0.1.
    rounded = np.round(differences, 10)
    rounded = rounded[rounded != 0]
    if len(rounded) < 2:
        return 1.0
    if len(rounded) > _MAX_EXACT_SAMPLE_COUNT or len(set(np.abs(rounded))) == len(rounded):
        return float(wilcoxon(rounded).pvalue)
    # With ties `wilcoxon` runs the same test, but it reranks every sign pattern and is much slower.
    signed_ranks = np.sign(rounded) * rankdata(np.abs(rounded))
    return float(
        permutation_test((signed_ranks,), np.sum, permutation_type="samples", vectorized=True).pvalue
    )


def apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    """Adjust `p_values` by Holm's step-down method, which controls the family-wise error rate."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
