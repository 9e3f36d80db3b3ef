"""Learning curves from simulated labeling of a fully labeled dataset, with a third of it held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from cellqc.classification.dataset import Dataset
from cellqc.core.errors import InsufficientLabelsError, InvalidParameterError
from cellqc.core.parallel import map_parallel, use_process_backend
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.estimators.active_learning import (
    compute_margin_uncertainty,
    select_check_rows,
    select_query_batch,
)
from cellqc.estimators.embedding import Embedding, create_embedder
from cellqc.estimators.semi_supervised import UNLABELED
from cellqc.evaluation.labeling_round import SemiSupervisedMethod, TrainingResult, train_round
from cellqc.evaluation.saved_model import GradingCounts, count_automatic_grades, train_simulated_model
from cellqc.metrics.folds import Split, make_grouped_folds
from cellqc.registry import Recipe

STRATEGY_TITLES = {
    "default": "Default: chosen labels, balanced self-training",
    "chosen-supervised": "Chosen labels, supervised",
    "random-balanced": "Random labels, balanced self-training",
    "random-supervised": "Random labels, supervised",
    "random-self-training": "Random labels, the paper's self-training (SMO)",
    "random-yatsi": "Random labels, YATSI (SMO)",
}
DEFAULT_BUDGETS = (20, 45, 75, 150, 300)
# With fewer repeats, starting worker processes costs more than it saves.
_MIN_REPEATS_FOR_PROCESSES = 10


@dataclass(frozen=True, eq=False)
class SimulatedPool:
    """The images that can be labeled. `y_true` is read only for the rows that have been queried."""

    embedding: Embedding
    y_true: np.ndarray
    groups: np.ndarray
    seed: int

    def reveal_labels(self, rows: np.ndarray) -> np.ndarray:
        labels = np.full(len(self.y_true), UNLABELED)
        labels[rows] = self.y_true[rows]
        return labels

    def can_train(self, rows: np.ndarray) -> bool:
        return len(np.unique(self.y_true[rows])) > 1

    def train(self, rows: np.ndarray, check_rows: np.ndarray) -> TrainingResult:
        return train_round(
            SemiSupervisedMethod(),
            self.embedding,
            self.reveal_labels(rows),
            self.groups,
            rows[np.isin(rows, check_rows)],
            self.seed,
        )


def simulate_query_order(
    embedding: Embedding, y_true: np.ndarray, groups: np.ndarray, budget: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows in the order that the Label page would query them, and the reserved check rows."""
    pool = SimulatedPool(embedding, y_true, groups, seed)
    check_rows = select_check_rows(np.random.default_rng(seed).permutation(len(y_true)))
    queried_rows = np.zeros(0, dtype=int)
    while len(queried_rows) < min(budget, len(y_true)):
        uncertainties = (
            compute_margin_uncertainty(pool.train(queried_rows, check_rows).probabilities)
            if pool.can_train(queried_rows)
            else None
        )
        available_rows = np.setdiff1d(np.arange(len(y_true)), np.r_[queried_rows, check_rows])
        queries = select_query_batch(
            embedding,
            queried_rows,
            available_rows,
            check_rows[~np.isin(check_rows, queried_rows)],
            uncertainties,
            seed=seed,
        )
        queried_rows = np.r_[queried_rows, [query.row for query in queries]]
    return queried_rows[:budget], check_rows


def _simulate_labeling(
    trial: tuple[int, Split],
    dataset: Dataset,
    recipe: Recipe,
    budgets: Sequence[int],
    strategies: Sequence[str],
) -> tuple[list[list[float]], list[GradingCounts]]:
    """Return the accuracy by strategy and budget, and the grading counts of each budget's model.

    The test rows are not used in training, even as unlabeled samples.
    """
    seed, (train, test) = trial
    X = dataset.features.values
    embedder = create_embedder(recipe, dataset.features.blocks, seed)
    pool = SimulatedPool(embedder.fit_transform(X[train]), dataset.labels[train], dataset.groups[train], seed)
    test_embedding = embedder.transform(X[test])
    active_order, check_rows = simulate_query_order(
        pool.embedding, pool.y_true, pool.groups, max(budgets), seed
    )
    random_order = np.random.default_rng(seed).permutation(len(train))

    @cache
    def train_at_budget(budget: int) -> TrainingResult:
        return pool.train(active_order[:budget], check_rows)

    def predict(strategy: str, budget: int) -> np.ndarray:
        sampling, _, method_name = strategy.partition("-")
        rows = (random_order if sampling == "random" else active_order)[:budget]
        if not pool.can_train(rows):
            return pool.y_true[rows[:1]]
        if strategy == "default":
            return train_at_budget(budget).estimator.predict(test_embedding.kernel_features)
        method = {
            "self-training": SemiSupervisedMethod("self-training"),
            "yatsi": SemiSupervisedMethod("yatsi"),
        }.get(method_name, SemiSupervisedMethod())
        supervised, semi_supervised = method.fit(pool.embedding, pool.reveal_labels(rows), seed)
        return (supervised if method_name == "supervised" else semi_supervised).predict(
            method.get_features(test_embedding)
        )

    def count_grades(budget: int) -> GradingCounts:
        rows = active_order[:budget]
        training_result = train_at_budget(budget) if pool.can_train(rows) else None
        model = train_simulated_model(
            dataset.select_rows(train), recipe, rows, check_rows, training_result, seed
        )
        return count_automatic_grades(model, dataset.select_rows(test))

    accuracies = [
        [float(np.mean(predict(strategy, budget) == dataset.labels[test])) for budget in budgets]
        for strategy in strategies
    ]
    return accuracies, [count_grades(budget) for budget in budgets]


def compute_learning_curves(
    dataset: Dataset,
    recipe: Recipe,
    budgets: Sequence[int] | None = None,
    repeats: int | None = None,
    seed: int = 0,
    strategies: Sequence[str] = tuple(STRATEGY_TITLES),
    progress: ProgressCallback = ignore_progress,
) -> dict[str, Any]:
    """Return a JSON-serializable dict of learning curves.

    "curves" and "spread" (the standard deviation over seeds) are keyed by strategy and then by budget.
    "graded_share" and "graded_accuracy" are keyed by budget, for the model that the Label page would save.
    """
    dataset = dataset.select_rows((dataset.labels != UNLABELED) & (dataset.origins == "person"))
    if len(np.unique(dataset.labels)) < 2 or len(dataset.labels) < 6:
        raise InsufficientLabelsError(
            "Learning curves need at least six labelled images, of two or more classes."
        )
    if unknown_strategies := set(strategies) - set(STRATEGY_TITLES):
        raise InvalidParameterError(
            f"There is no strategy {min(unknown_strategies)!r}. Choose from: {', '.join(STRATEGY_TITLES)}."
        )
    if budgets and min(budgets) < 1:
        raise InvalidParameterError("A budget is a number of labels, at least 1.")
    # Small datasets get more repeats, since their scores vary most between seeds and are cheapest to compute.
    repeats = repeats or min(max(6000 // len(dataset.labels), 5), 30)
    trials = []
    for repeat_seed in range(seed, seed + repeats):
        splits = make_grouped_folds(dataset.labels, dataset.groups, 3, repeat_seed)
        trials.append((repeat_seed, splits[repeat_seed % len(splits)]))
    max_budget = min(len(train) for _, (train, _) in trials)
    requested_budgets = sorted(
        set(
            budgets
            or (
                [budget for budget in DEFAULT_BUDGETS if budget < max_budget]
                + [min(max_budget, DEFAULT_BUDGETS[-1])]
            )
        )
    )
    feasible_budgets = [budget for budget in requested_budgets if budget <= max_budget]
    limit_message = f"With a third held out, at most {max_budget:,} images can be labelled."
    if not feasible_budgets:
        raise InvalidParameterError(f"{limit_message} Give a smaller budget.")
    run_trial = partial(
        _simulate_labeling, dataset=dataset, recipe=recipe, budgets=feasible_budgets, strategies=strategies
    )
    with use_process_backend(enabled=repeats >= _MIN_REPEATS_FOR_PROCESSES):
        trial_results = list(map_parallel(run_trial, trials, "Replaying labelling", progress))
    accuracy_table = np.array([accuracies for accuracies, _ in trial_results])
    totals = dict(
        zip(
            map(str, feasible_budgets),
            np.sum([grading_counts for _, grading_counts in trial_results], axis=0).tolist(),
            strict=True,
        )
    )

    def index_by_strategy(table: np.ndarray) -> dict[str, dict[str, float]]:
        return {
            name: dict(zip(map(str, feasible_budgets), row, strict=True))
            for name, row in zip(strategies, table.tolist(), strict=True)
        }

    return {
        "curves": index_by_strategy(accuracy_table.mean(axis=0)),
        "spread": index_by_strategy(accuracy_table.std(axis=0, ddof=min(repeats - 1, 1))),
        "graded_share": {
            budget: graded_count / image_count for budget, (image_count, graded_count, _) in totals.items()
        },
        "graded_accuracy": {
            budget: correct_count / graded_count if graded_count else None
            for budget, (_, graded_count, correct_count) in totals.items()
        },
        "seeds": [repeat_seed for repeat_seed, _ in trials],
        "images": len(dataset.labels),
        "groups": len(np.unique(dataset.groups)),
        "notes": [
            *dataset.notes,
            *[f"{limit_message} Larger budgets were left out."] * (feasible_budgets != requested_budgets),
        ],
        "grouping": dataset.grouping,
    }
