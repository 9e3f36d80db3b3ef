"""Stratified cross-validation folds that never split a group."""

import numpy as np

from cellqc.core.errors import InsufficientLabelsError

Split = tuple[np.ndarray, np.ndarray]


def make_grouped_folds(
    labels: np.ndarray, groups: np.ndarray | None, fold_count: int = 5, seed: int = 0
) -> list[Split]:
    """Return stratified (train, test) row indices. With fewer groups than `fold_count`, each is a fold."""
    class_indices = np.unique(labels, return_inverse=True)[1]
    group_indices = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    group_class_counts = np.zeros((group_indices.max(initial=0) + 1, class_indices.max(initial=0) + 1))
    np.add.at(group_class_counts, (group_indices, class_indices), 1)
    if len(group_class_counts) < 2:
        raise InsufficientLabelsError(
            "All the images are in one group. Add images of other colonies, wells or slides."
        )
    class_fractions = group_class_counts / group_class_counts.sum(axis=0)
    fold_class_fractions = np.zeros((min(fold_count, len(group_class_counts)), class_fractions.shape[1]))
    fold_by_group = np.empty(len(group_class_counts), dtype=int)
    rng, group_sizes = np.random.default_rng(seed), group_class_counts.sum(axis=1)
    shuffled_groups = rng.permutation(len(group_class_counts))
    # Assign large groups first. The jitter keeps groups of unequal size from getting the same folds for every
    # seed.
    jittered_sizes = np.where(group_sizes > 1, group_sizes * rng.uniform(0.5, 1.5, len(group_sizes)), 1)
    # Assign each group to the fold with the least of its classes; break ties by the smallest total.
    for group in shuffled_groups[np.argsort(-jittered_sizes[shuffled_groups], kind="stable")]:
        fold_by_group[group] = np.lexsort(
            (fold_class_fractions.sum(axis=1), (fold_class_fractions @ class_fractions[group]).round(12))
        )[0]
        fold_class_fractions[fold_by_group[group]] += class_fractions[group]
    fold_by_row = fold_by_group[group_indices]
    return [
        (np.flatnonzero(fold_by_row != fold), np.flatnonzero(fold_by_row == fold))
        for fold in range(len(fold_class_fractions))
    ]
