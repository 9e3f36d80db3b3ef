"""Evaluate recipes that share their features on the splits of a plan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from cellqc.core.errors import CellQCError, FitFailedError
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback
from cellqc.estimators.factory import build_component, fit_estimator
from cellqc.evaluation.comparison.families import (
    ClosedFormFamily,
    EstimatorFamily,
    MemberCache,
    SplitResult,
    TrainingData,
    group_into_families,
)
from cellqc.evaluation.comparison.plan import MAX_REFIT_GROUPS, SplitPlan
from cellqc.features.matrix import FeatureMatrix
from cellqc.metrics.folds import Split
from cellqc.registry import Part, Recipe

# The nested closed form solves one system per pair of groups, which is slower than refitting for larger
# groups.
MAX_CLOSED_FORM_GROUP_SIZE = 25

Families = dict[tuple[str, ...], EstimatorFamily]
# By recipe name: its results by split index, or a failure message.
ResultsByRecipe = dict[str, dict[int, SplitResult] | str]


@dataclass(frozen=True, eq=False)
class EvaluationData:
    """Feature rows, each belonging to one scored sample. The scores of a sample's rows are averaged."""

    features: FeatureMatrix
    sample_by_row: np.ndarray
    # One entry per sample.
    labels: np.ndarray
    groups: np.ndarray
    class_count: int

    def find_rows(self, samples: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.sample_by_row, samples))

    def select_training_data(self, rows: np.ndarray) -> TrainingData:
        sample_indices = self.sample_by_row[rows]
        return TrainingData(
            self.features.values[rows],
            self.labels[sample_indices],
            self.groups[sample_indices],
            self.class_count,
        )

    def pool_by_sample(self, split_result: SplitResult, rows: np.ndarray) -> SplitResult:
        """Average `split_result` over the `rows` of each sample, in ascending sample order."""
        samples, sample_positions = np.unique(self.sample_by_row[rows], return_inverse=True)
        scores, predicted = np.zeros((len(samples), self.class_count)), np.empty(len(samples), dtype=int)
        np.add.at(
            scores,
            sample_positions,
            split_result.scores / np.bincount(sample_positions)[sample_positions, None],
        )
        predicted[sample_positions] = split_result.predicted
        if not np.isfinite(scores).all():
            raise FitFailedError(
                "Its scores are undefined on these features, perhaps because they never vary."
            )
        return replace(
            split_result,
            scores=scores,
            predicted=predicted if len(samples) == len(rows) else scores.argmax(1),
        )


@dataclass
class Trial:
    """One recipe's results on a plan's outer splits, then its block pair splits. Failed pairs are absent."""

    split_results: dict[int, SplitResult] = field(default_factory=dict)
    failure: str = ""
    frozen_scaling: bool = False


def run_trials(
    evaluation_data: EvaluationData,
    recipes: Sequence[Recipe],
    plan: SplitPlan,
    seed: int,
    stage: str,
    progress: ProgressCallback,
    member_cache: MemberCache | None = None,
) -> dict[str, Trial]:
    """Evaluate `recipes` on all splits of `plan`. A failure is recorded in its trial and stops no other."""
    trials, outer_splits = {recipe.name: Trial() for recipe in recipes}, plan.outer_splits
    splits = [*outer_splits, *plan.block_pair_splits.values()]
    tasks: list[partial[ResultsByRecipe]] = []
    group_sizes = np.bincount(evaluation_data.groups[evaluation_data.sample_by_row])
    uses_closed_form = (
        plan.protocol.kind == "loo"
        and len(outer_splits) > MAX_REFIT_GROUPS
        and group_sizes.max() <= MAX_CLOSED_FORM_GROUP_SIZE
    )
    for steps, step_recipes in _group_by_steps(recipes):
        blocks = None if steps else evaluation_data.features.blocks
        families = group_into_families(
            {
                recipe.name: build_component("learner", recipe.learner, blocks, seed)
                for recipe in step_recipes
            },
            member_cache,
        )
        # Steps are fitted once per split, so all classifiers that follow them run in one task.
        for task_families in [families] if steps else [{names: family} for names, family in families.items()]:
            (names, family), first_split_index = next(iter(task_families.items())), 0
            if uses_closed_form and not steps and isinstance(family, ClosedFormFamily):
                tasks.insert(
                    0, partial(_evaluate_leave_one_out, evaluation_data, names, family, outer_splits)
                )
                first_split_index = len(outer_splits)
                for name in names:
                    trials[name].frozen_scaling = family.estimators[0].scaling != "none"
            tasks += [
                partial(
                    _evaluate_split,
                    evaluation_data,
                    steps,
                    task_families,
                    split_index,
                    splits[split_index],
                    seed,
                )
                for split_index in range(first_split_index, len(splits))
            ]
    for task_results in map_parallel(call, tasks, stage, progress):
        for name, results_or_failure in task_results.items():
            if isinstance(results_or_failure, str):
                trials[name].failure = results_or_failure
            else:
                trials[name].split_results |= results_or_failure
    for trial in trials.values():
        if trial.split_results.keys() >= set(range(len(outer_splits))):
            trial.failure = ""
    return trials


def _group_by_steps(recipes: Sequence[Recipe]) -> list[tuple[tuple[Part, ...], list[Recipe]]]:
    distinct_steps = {repr(recipe.steps): recipe.steps for recipe in recipes}.values()
    return [(steps, [recipe for recipe in recipes if recipe.steps == steps]) for steps in distinct_steps]


def _run_or_describe_failure(names: Sequence[str], evaluate: Callable[[], Any]) -> ResultsByRecipe:
    try:
        with np.errstate(all="ignore"):
            return dict(evaluate())
    except MemoryError:
        return dict.fromkeys(names, "It needs more memory than this computer has.")
    except CellQCError as error:
        return dict.fromkeys(names, str(error))
    except (ValueError, ArithmeticError, IndexError) as error:
        return dict.fromkeys(names, f"It could not be fitted to these data: {str(error).splitlines()[0]}")


def _evaluate_split(
    evaluation_data: EvaluationData,
    steps: tuple[Part, ...],
    families: Families,
    split_index: int,
    split: Split,
    seed: int,
) -> ResultsByRecipe:
    recipe_names, test_rows = (
        [name for names in families for name in names],
        evaluation_data.find_rows(split[1]),
    )

    def evaluate() -> ResultsByRecipe:
        training_data, queries = (
            evaluation_data.select_training_data(evaluation_data.find_rows(split[0])),
            evaluation_data.features.values[test_rows],
        )
        if np.ptp(training_data.labels) == 0:
            constant_result = evaluation_data.pool_by_sample(
                training_data.make_result(np.zeros((len(test_rows), 1)), {}), test_rows
            )
            return {name: {split_index: constant_result} for name in recipe_names}
        for step_index, part in enumerate(steps):
            step = build_component(
                "step", part, None if step_index else evaluation_data.features.blocks, seed
            )
            fit_estimator(step, training_data.X, training_data.labels, training_data.groups)
            training_data, queries = (
                replace(training_data, X=step.transform(training_data.X)),
                step.transform(queries),
            )

        def evaluate_family(names: tuple[str, ...]) -> ResultsByRecipe:
            split_results = zip(names, families[names].fit_and_predict(training_data, queries), strict=True)
            return {
                name: {split_index: evaluation_data.pool_by_sample(split_result, test_rows)}
                for name, split_result in split_results
            }

        return {
            name: outcome
            for names in families
            for name, outcome in _run_or_describe_failure(names, partial(evaluate_family, names)).items()
        }

    return _run_or_describe_failure(recipe_names, evaluate)


def _evaluate_leave_one_out(
    evaluation_data: EvaluationData, names: Sequence[str], family: ClosedFormFamily, splits: list[Split]
) -> ResultsByRecipe:
    def evaluate() -> ResultsByRecipe:
        test_rows = [evaluation_data.find_rows(test) for _, test in splits]
        family_results = family.run_leave_one_out(
            evaluation_data.select_training_data(np.arange(len(evaluation_data.sample_by_row)))
        )
        return {
            name: dict(enumerate(map(evaluation_data.pool_by_sample, split_results, test_rows)))
            for name, split_results in zip(names, family_results, strict=True)
        }

    return _run_or_describe_failure(names, evaluate)
