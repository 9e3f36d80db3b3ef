"""Measure how well a single measurement separates one grade from the rest."""

from dataclasses import dataclass

import numpy as np

from cellqc.core.errors import InsufficientLabelsError
from cellqc.estimators.fisher import compute_fisher_scores
from cellqc.metrics.classification import Interval, compute_binary_auc

BOOTSTRAP_COUNT = 2000
BOOTSTRAP_CHUNK_SIZE = 100


@dataclass(frozen=True)
class Separation:
    """`auc` is at least 0.5. `higher` is true if the positive class has the higher values."""

    auc: float
    interval: Interval
    higher: bool
    fisher: float


def measure_separation(
    values: np.ndarray, is_positive: np.ndarray, groups: np.ndarray | None = None, seed: int = 0
) -> Separation:
    """Return the AUC of `values`, with a 95% interval from a stratified bootstrap of whole groups."""
    is_finite = np.isfinite(values)
    group_indices = np.unique(
        np.arange(len(values))[is_finite] if groups is None else groups[is_finite], return_inverse=True
    )[1]
    values, is_positive = values[is_finite], is_positive[is_finite]
    if min(len(np.unique(group_indices[class_mask])) for class_mask in (is_positive, ~is_positive)) < 2:
        raise InsufficientLabelsError(
            "Label images from at least two wells or fields in this grade, and two outside it."
        )
    auc = compute_binary_auc(is_positive, values)
    bootstrap_aucs = _bootstrap_aucs(values, is_positive, group_indices, np.random.default_rng(seed))
    lower, upper = np.nanquantile(bootstrap_aucs if auc >= 0.5 else 1 - bootstrap_aucs, [0.025, 0.975])
    fisher_score = compute_fisher_scores(values[:, None], is_positive)[0]
    return Separation(max(auc, 1 - auc), (float(lower), float(upper)), auc >= 0.5, float(fisher_score))


def _bootstrap_aucs(
    values: np.ndarray, is_positive: np.ndarray, group_indices: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the AUC of each resample. Resamples only reweight the rows, so they share one sort."""
    # Resample groups within three strata: all positive, all negative, and mixed.
    strata = (np.bincount(group_indices, is_positive) > 0) + 2 * (
        np.bincount(group_indices, ~is_positive) > 0
    )
    order = np.argsort(values[~is_positive])
    left_ranks, right_ranks = (
        np.searchsorted(values[~is_positive][order], values[is_positive], side) for side in ("left", "right")
    )
    aucs = []
    for _ in range(BOOTSTRAP_COUNT // BOOTSTRAP_CHUNK_SIZE):
        group_counts = np.empty((BOOTSTRAP_CHUNK_SIZE, len(strata)))
        for stratum, stratum_size in zip(*np.unique(strata, return_counts=True), strict=True):
            group_counts[:, strata == stratum] = rng.multinomial(
                stratum_size, np.full(stratum_size, 1 / stratum_size), BOOTSTRAP_CHUNK_SIZE
            )
        cumulative_negatives = np.pad(
            group_counts[:, group_indices[~is_positive][order]].cumsum(axis=1), ((0, 0), (1, 0))
        )
        positive_weights = group_counts[:, group_indices[is_positive]]
        u_statistics = (
            positive_weights * (cumulative_negatives[:, left_ranks] + cumulative_negatives[:, right_ranks])
        ).sum(axis=1) / 2
        aucs.append(u_statistics / (positive_weights.sum(axis=1) * cumulative_negatives[:, -1]))
    return np.concatenate(aucs)
