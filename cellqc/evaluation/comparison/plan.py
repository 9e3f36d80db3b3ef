"""The cross-validation splits for an evaluation protocol."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from cellqc.classification.suite import ValidationProtocol
from cellqc.core.errors import LimitExceededError
from cellqc.metrics.folds import Split, make_grouped_folds

MAX_LOO_SAMPLES = 600
# Up to this many groups, leave-one-group-out by refitting is practical at any group size.
MAX_REFIT_GROUPS = 30
SELECTION_FOLD_COUNT = 5


@dataclass(frozen=True, eq=False)
class SplitPlan:
    protocol: ValidationProtocol
    # For each repeat, splits with disjoint test sets.
    repeats: list[list[Split]]
    # For nested model selection: each sample's block, and a split that holds out each pair of blocks. A
    # block's winner is the best method on the other blocks, using fits that exclude both it and the block
    # being scored.
    block_by_sample: np.ndarray
    block_pair_splits: dict[tuple[int, int], Split]

    @property
    def outer_splits(self) -> list[Split]:
        return [split for splits in self.repeats for split in splits]

    @property
    def description(self) -> str:
        repeat_count = len(self.repeats)
        if self.protocol.kind == "loo":
            return "Nested leave-one-out of whole groups."
        if self.protocol.kind == "splits":
            return f"{repeat_count} random splits of whole groups, each testing on about {self.protocol.test_fraction:.0%}."
        repeat_text = f", repeated {repeat_count} times" if repeat_count > 1 else ""
        return (
            f"{len(self.repeats[0])} stratified folds of whole groups{repeat_text}, with tuning inside each."
        )


def get_default_repeat_count(sample_count: int) -> int:
    """Return fewer repeats for larger datasets, whose scores depend less on the fold assignment."""
    return 3 if sample_count <= 1000 else 2 if sample_count <= 2500 else 1


def check_leave_one_out_size(sample_count: int, group_count: int) -> None:
    if sample_count > MAX_LOO_SAMPLES and group_count > MAX_REFIT_GROUPS:
        raise LimitExceededError(
            f"Leave-one-out is practical up to {MAX_LOO_SAMPLES} samples or {MAX_REFIT_GROUPS} groups, and here are "
            f"{sample_count:,} samples in {group_count:,} groups. Use repeated folds (--protocol folds), which are as trustworthy."
        )


def derive_repeat_seeds(seed: int, repeat_count: int) -> list[int]:
    """Derive the seeds randomly, so that the repeats of consecutive seeds do not share splits."""
    return [seed, *np.random.default_rng(seed).integers(2**31, size=repeat_count - 1).tolist()]


def make_split_plan(
    protocol: ValidationProtocol, labels: np.ndarray, groups: np.ndarray, seed: int
) -> SplitPlan:
    def make_split(is_test: np.ndarray) -> Split:
        return np.flatnonzero(~is_test), np.flatnonzero(is_test)

    seeds = derive_repeat_seeds(seed, protocol.repeats)
    if protocol.kind == "loo":
        check_leave_one_out_size(len(labels), len(np.unique(groups)))
        repeats = [[make_split(groups == group) for group in np.unique(groups)]]
    elif protocol.kind == "splits":
        repeats = [
            make_grouped_folds(labels, groups, max(2, round(1 / protocol.test_fraction)), repeat_seed)[:1]
            for repeat_seed in seeds
        ]
    else:
        repeats = [make_grouped_folds(labels, groups, protocol.folds, repeat_seed) for repeat_seed in seeds]
    block_by_sample = np.empty(len(labels), dtype=int)
    for block, (_, test) in enumerate(make_grouped_folds(labels, groups, SELECTION_FOLD_COUNT, seed)):
        block_by_sample[test] = block
    block_pairs = combinations(range(block_by_sample.max() + 1), 2) if block_by_sample.max() >= 2 else ()
    return SplitPlan(
        protocol,
        repeats,
        block_by_sample,
        {pair: make_split(np.isin(block_by_sample, pair)) for pair in block_pairs},
    )
