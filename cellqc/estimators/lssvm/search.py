"""Leave-one-group-out search for C and sigma, shared among several multiclass schemes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from cellqc.core.errors import FitFailedError
from cellqc.estimators.lssvm.closed_form import LeaveOutSolver
from cellqc.estimators.lssvm.factorization import find_solvable_costs
from cellqc.estimators.lssvm.kernels import PARAMETER_GRID, Kernel, PairwiseMatrices
from cellqc.estimators.lssvm.schemes import (
    BinaryProblem,
    MulticlassScheme,
    OutputsByProblem,
    rank_classes_by_proximity,
)

MAX_ROWS = 5000
# Once doubling C changes the outputs by less than this, and the change halves each time, larger C give the
# same predictions.
CONVERGENCE_TOLERANCE = 1e-4


@dataclass
class SearchResult:
    """One scheme's best hyperparameters for each outer fold, and the resulting class scores."""

    scores: np.ndarray
    correct_counts: np.ndarray
    costs: np.ndarray = field(init=False)
    sigmas: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.costs, self.sigmas = (
            np.full(len(self.correct_counts), np.inf),
            np.zeros(len(self.correct_counts)),
        )

    def update_if_better(self, correct_counts: np.ndarray, cost: float, kernel: Kernel) -> np.ndarray:
        """Adopt `cost` and `kernel` in the folds where they are the best so far, and return that mask.

        Ties go to the smaller cost, and then to the wider kernel, which is tried first.
        """
        is_better = (correct_counts > self.correct_counts) | (
            (correct_counts == self.correct_counts) & (cost < self.costs)
        )
        self.correct_counts[is_better], self.costs[is_better], self.sigmas[is_better] = (
            correct_counts[is_better],
            cost,
            kernel.sigma or 0,
        )
        return is_better

    def get_best_params(self, fold: int = 0) -> dict[str, Any]:
        sigma = {"sigma": float(self.sigmas[fold])} if self.sigmas[fold] else {}
        return {"C": float(self.costs[fold]), **sigma}


def check_row_count(row_count: int) -> None:
    if row_count > MAX_ROWS:
        raise FitFailedError(
            f"The LS-SVM takes up to {MAX_ROWS:,} training images, and there are {row_count:,}. "
            "Use the default recipe, or fewer images."
        )


def make_ill_conditioned_error() -> FitFailedError:
    return FitFailedError(
        "The kernel is too ill-conditioned on these features for any C to give more than rounding noise. "
        "Use a lower degree, or remove copies and extreme outliers."
    )


def group_problems_by_classes(schemes: Sequence[MulticlassScheme]) -> list[list[BinaryProblem]]:
    """Return the distinct binary problems of `schemes`, grouped by the classes that they train on."""
    problem_sets: dict[tuple[int, ...], list[BinaryProblem]] = {}
    for problem in dict.fromkeys(problem for scheme in schemes for problem in scheme.problems):
        problem_sets.setdefault(problem.classes, []).append(problem)
    return list(problem_sets.values())


def _iter_solvers(
    pairwise: PairwiseMatrices,
    labels: np.ndarray,
    kernel: Kernel,
    schemes: Sequence[MulticlassScheme],
    grid: Sequence[float],
) -> Iterator[tuple[Kernel, np.ndarray, Iterator[tuple[list[BinaryProblem], LeaveOutSolver]]]]:
    """Yield each candidate kernel and batch of solvable costs, with a lazy iterator of (problems, solver)."""
    row_count = len(pairwise.X_train)
    check_row_count(row_count)
    padded_labels = np.concatenate([labels, np.full(len(pairwise.queries) - row_count, -1)])
    problem_sets = group_problems_by_classes(schemes)
    targets = [
        np.column_stack([problem.encode_targets(padded_labels) for problem in problems])
        for problems in problem_sets
    ]
    for candidate in kernel.list_candidates(pairwise):
        matrix = candidate.compute_matrix(pairwise)
        if not (cost_batches := find_solvable_costs(matrix[:row_count], np.array(grid))):
            raise make_ill_conditioned_error()
        for costs, factorize in cost_batches:
            create_solver = partial(LeaveOutSolver, matrix, costs=costs, factorize=factorize)
            yield candidate, costs, zip(problem_sets, map(create_solver, targets), strict=True)


def _batch_groups(groups: np.ndarray, max_pair_count: int = 4096) -> list[np.ndarray]:
    """Return the row indices as groups × members arrays, each small enough to process at once."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    batches = []
    for size in np.unique(sizes):
        same_size_groups = order[sizes[groups[order]] == size].reshape(-1, size)
        batches += np.array_split(
            same_size_groups, min(len(same_size_groups), 1 + same_size_groups.size * size // max_pair_count)
        )
    return batches


def tune_hyperparameters(
    pairwise: PairwiseMatrices,
    labels: np.ndarray,
    groups: np.ndarray,
    kernel: Kernel,
    schemes: Sequence[MulticlassScheme],
    grid: Sequence[float] = PARAMETER_GRID,
) -> list[SearchResult]:
    """Tune by leave-one-group-out, and score the test queries with the selected hyperparameters.

    The queries of `pairwise` must be its training rows followed by the test queries.
    """
    row_count, class_count, batches = len(labels), len(schemes[0].order), _batch_groups(groups)
    squared_distances = pairwise.squared_distances.copy()
    squared_distances[:row_count][groups[:, None] == groups] = np.inf
    proximity_ranks = rank_classes_by_proximity(squared_distances, labels, class_count)
    search_results = [
        SearchResult(np.zeros((len(squared_distances) - row_count, class_count)), np.array([-1]))
        for _ in schemes
    ]
    previous_outputs, previous_change, converged_kernel = np.zeros(()), 0.0, None
    for candidate, costs, solvers in _iter_solvers(pairwise, labels, kernel, schemes, grid):
        if candidate == converged_kernel:
            continue
        outputs: OutputsByProblem = {}
        for problems, solver in solvers:
            outputs |= zip(
                problems, solver.predict_without_own_group(batches).transpose(2, 0, 1), strict=True
            )
        for scheme, search_result in zip(schemes, search_results, strict=True):
            correct_counts = (scheme.predict(outputs, proximity_ranks)[:, :row_count] == labels).sum(axis=1)
            best_index = correct_counts.argmax()
            if search_result.update_if_better(
                correct_counts[[best_index]], costs[best_index], candidate
            ).any():
                test_outputs = {
                    problem: outputs[problem][best_index, row_count:] for problem in scheme.problems
                }
                search_result.scores = scheme.compute_scores(test_outputs, proximity_ranks[:, row_count:])
        latest_outputs = np.array([output[-1] for output in outputs.values()])
        change = float(np.max(np.abs(latest_outputs - previous_outputs) / (1 + np.abs(latest_outputs))))
        if len(costs) == 1 and change < min(CONVERGENCE_TOLERANCE, 0.6 * previous_change):
            converged_kernel = candidate
        # A batch of several costs does not measure the change from a single doubling.
        previous_outputs, previous_change = latest_outputs, change if len(costs) == 1 else 0.0
    return search_results


def run_nested_leave_one_out(
    pairwise: PairwiseMatrices,
    labels: np.ndarray,
    groups: np.ndarray,
    kernel: Kernel,
    schemes: Sequence[MulticlassScheme],
) -> list[SearchResult]:
    """Score each group with classifiers tuned and fitted without it. Rows must be sorted by group."""
    class_count, samples = len(schemes[0].order), np.arange(len(labels))
    group_starts = np.concatenate([[0], np.cumsum(np.bincount(groups))])
    inner_masks = groups != np.arange(len(group_starts) - 1)[:, None]
    between_group_distances = np.where(groups[:, None] == groups, np.inf, pairwise.squared_distances)
    proximity_ranks = np.stack(
        [
            rank_classes_by_proximity(between_group_distances, np.where(inner_mask, labels, -1), class_count)
            for inner_mask in inner_masks
        ],
        axis=1,
    )
    inner_labels = np.where(inner_masks, labels, -1).astype(np.int16)
    search_results = [
        SearchResult(np.zeros((len(labels), class_count)), np.full(len(inner_masks), -1)) for _ in schemes
    ]
    for candidate, costs, solver_iterator in _iter_solvers(pairwise, labels, kernel, schemes, PARAMETER_GRID):
        solvers = list(solver_iterator)
        for cost_index, cost in enumerate(costs):
            outputs: OutputsByProblem = {}
            for problems, solver in solvers:
                outputs |= zip(
                    problems, solver.predict_without_two_groups(cost_index, group_starts), strict=True
                )
            for scheme, search_result in zip(schemes, search_results, strict=True):
                correct_counts = np.count_nonzero(
                    scheme.predict(outputs, proximity_ranks) == inner_labels, axis=1
                )
                updated_samples = samples[
                    search_result.update_if_better(correct_counts, cost, candidate)[groups]
                ]
                if len(updated_samples):
                    outer_outputs = {
                        problem: outputs[problem][groups[updated_samples], updated_samples]
                        for problem in scheme.problems
                    }
                    search_result.scores[updated_samples] = scheme.compute_scores(
                        outer_outputs, proximity_ranks[:, groups[updated_samples], updated_samples]
                    )
    return search_results
