"""Rank methods across several datasets, following Nanni et al. 2016."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.stats import rankdata

from cellqc.core.errors import InvalidParameterError
from cellqc.metrics.wilcoxon import apply_holm_correction, compute_signed_rank_p_value

SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class MethodRank:
    name: str
    mean: float
    mean_rank: float


@dataclass(frozen=True)
class PairwiseComparison:
    """`wins` and `losses` count the data sets on which `first` scored above and below `second`."""

    first: str
    second: str
    wins: int
    losses: int
    p: float
    p_holm: float


@dataclass(frozen=True)
class Ranking:
    data_sets: int
    methods: list[MethodRank]
    tests: list[PairwiseComparison]
    notes: list[str]


def rank_methods(scores: Sequence[Mapping[str, float]], against: str | None = None) -> Ranking:
    """Test all pairs of methods, or `against` with each other method. `scores` has one mapping per
    dataset.
    """
    if len(scores) < 2:
        raise InvalidParameterError("Ranking needs the results of at least two data sets.")
    all_names = list(dict.fromkeys(name for dataset_scores in scores for name in dataset_scores))
    common_names = [name for name in all_names if all(name in dataset_scores for dataset_scores in scores)]
    if len(common_names) < 2:
        raise InvalidParameterError(
            "Fewer than two methods have a score on every data set. Run the same suite on each."
        )
    if against is not None and against not in common_names:
        raise InvalidParameterError(
            f"{against!r} is not scored on every data set. Choose from: {', '.join(common_names)}."
        )

    score_matrix = np.array([[dataset_scores[name] for dataset_scores in scores] for name in common_names])
    mean_ranks = rankdata(-score_matrix, axis=0).mean(axis=1)
    order = np.argsort(mean_ranks, kind="stable")
    pairs = [
        (first, second)
        for first, second in combinations(order, 2)
        if against in (None, common_names[first], common_names[second])
    ]
    pair_differences = [score_matrix[first] - score_matrix[second] for first, second in pairs]
    p_values = np.array([compute_signed_rank_p_value(differences) for differences in pair_differences])
    comparisons = [
        PairwiseComparison(
            common_names[first],
            common_names[second],
            int(np.sum(differences > 0)),
            int(np.sum(differences < 0)),
            float(p_value),
            float(adjusted_p_value),
        )
        for (first, second), differences, p_value, adjusted_p_value in zip(
            pairs, pair_differences, p_values, apply_holm_correction(p_values), strict=True
        )
    ]

    notes = []
    if excluded_names := [name for name in all_names if name not in common_names]:
        notes.append(f"Left out, since they lack a score on some data set: {', '.join(excluded_names)}.")
    if (min_dataset_count := int(np.ceil(np.log2(2 * len(comparisons) / SIGNIFICANCE_LEVEL)))) > len(scores):
        notes.append(
            f"Even a method that won on all {len(scores)} data sets could not reach p ≤ {SIGNIFICANCE_LEVEL} here. "
            f"That takes {min_dataset_count} data sets, or fewer comparisons."
        )
    methods = [
        MethodRank(common_names[index], float(score_matrix[index].mean()), float(mean_ranks[index]))
        for index in order
    ]
    return Ranking(len(scores), methods, comparisons, notes)
