import numpy as np

from cellqc.metrics.folds import make_grouped_folds


def test_make_grouped_folds_varies_with_seed_for_unequal_groups():
    groups = np.repeat(np.arange(24), np.arange(100, 340, 10))
    labels = groups % 3 == 0
    splits = {
        frozenset(tuple(test) for _, test in make_grouped_folds(labels, groups, 2, seed))
        for seed in range(10)
    }
    assert len(splits) == 10
    assert all(0.4 < len(fold) / len(groups) < 0.6 for folds in splits for fold in folds)
