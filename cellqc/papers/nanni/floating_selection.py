"""Sequential forward floating selection (Pudil et al. 1994) of an ensemble's members."""

from collections.abc import Callable

import numpy as np

from cellqc.core.errors import InvalidParameterError
from cellqc.estimators.fusion.sum_rule import SumRuleClassifier
from cellqc.features.matrix import Blocks
from cellqc.metrics.classification import compute_macro_auc

Subset = tuple[int, ...]


def run_floating_search(
    score_subset: Callable[[Subset], float], candidate_count: int, max_size: int
) -> Subset:
    """Return the highest-scoring subset visited, of at most `max_size`. Ties go to the smaller subset."""
    best_by_size: dict[int, tuple[float, Subset]] = {}

    def update_best(subsets: list[Subset]) -> bool:
        best_entry = max(((score_subset(subset), subset) for subset in subsets), key=lambda entry: entry[0])
        size = len(best_entry[1])
        is_better = size not in best_by_size or best_entry[0] > best_by_size[size][0]
        if is_better:
            best_by_size[size] = best_entry
        return is_better

    selected: Subset = ()
    while len(selected) < min(max_size, candidate_count):
        update_best(
            [
                tuple(sorted((*selected, candidate)))
                for candidate in range(candidate_count)
                if candidate not in selected
            ]
        )
        selected = best_by_size[len(selected) + 1][1]
        while len(selected) > 2 and update_best(
            [selected[:index] + selected[index + 1 :] for index in range(len(selected))]
        ):
            selected = best_by_size[len(selected) - 1][1]
    return max(best_by_size.values(), key=lambda entry: entry[0])[1]


class FloatingSelection(SumRuleClassifier):
    """The sum rule over the subset of at most `most_members` members with the best out-of-fold AUC."""

    def __init__(
        self,
        blocks: Blocks | None = None,
        member: str = "ls-svm",
        tuning_rows: int = 500,
        most_members: int = 10,
        random_state: int = 0,
    ) -> None:
        super().__init__(blocks, member, tuning_rows, random_state)
        self.most_members = most_members

    def _compute_weights(self, out_of_fold_probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if self.most_members < 1:
            raise InvalidParameterError("Selection must keep at least one member.")

        def score_subset(subset: Subset) -> float:
            return compute_macro_auc(labels, out_of_fold_probabilities[list(subset)].mean(axis=0)) or 0.0

        selected = run_floating_search(score_subset, len(out_of_fold_probabilities), self.most_members)
        return np.bincount(selected, minlength=len(out_of_fold_probabilities)) / len(selected)
