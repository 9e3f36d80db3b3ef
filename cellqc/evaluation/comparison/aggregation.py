"""Aggregate trials into each method's metrics, the candidates for best, and a nested estimate for the
winner.
"""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from cellqc.classification.dataset import Dataset
from cellqc.core.errors import FitFailedError
from cellqc.core.types import infer_bad_classes
from cellqc.evaluation.comparison.plan import SplitPlan
from cellqc.evaluation.comparison.record import Comparison, ComparisonPredictions
from cellqc.evaluation.comparison.trials import Trial
from cellqc.metrics.class_merging import resolve_class_name
from cellqc.metrics.classification import compute_binomial_interval, compute_macro_auc
from cellqc.metrics.paired_tests import find_best_method_candidates
from cellqc.metrics.score_curves import normalize_scores

_DEFAULT_BEST_CLASSES = ("good", "healthy")


def resolve_critical_error(classes: Sequence[str], requested_pair: Sequence[str] | None) -> list[str] | None:
    """Return [true class, predicted class] from `requested_pair`, or else from conventional grade names."""
    if requested_pair:
        return [resolve_class_name(name, classes) for name in requested_pair]
    pair = [
        *infer_bad_classes(classes)[-1:],
        *[name for name in classes if name.casefold() in _DEFAULT_BEST_CLASSES][:1],
    ]
    return pair if len(pair) == 2 else None


def aggregate_trials(
    dataset: Dataset,
    cells: Sequence[dict[str, Any]],
    trials: dict[str, Trial],
    plan: SplitPlan,
    seed: int,
    critical_error: list[str] | None,
    reference_name: str | None = None,
) -> Comparison:
    """Score the methods that `cells` describe. Each sample has equal weight, however often it was tested."""
    successful_trials = {
        cell["name"]: trials[cell["name"]] for cell in cells if not trials[cell["name"]].failure
    }
    if not successful_trials:
        raise FitFailedError(f"Nothing could be scored. {trials[cells[0]['name']].failure}")
    tested_rows = np.unique(np.concatenate([test for _, test in plan.outer_splits]))
    scored_dataset = dataset.select_rows(tested_rows)
    collected = {
        name: _collect_predictions(trial, plan, dataset, tested_rows)
        for name, trial in successful_trials.items()
    }
    predicted_fractions, scores = (
        {name: pair[index] for name, pair in collected.items()} for index in (0, 1)
    )
    predictions = ComparisonPredictions(
        scored_dataset.names,
        [row.sample_id for row in scored_dataset.rows],
        scored_dataset.labels,
        scored_dataset.groups,
        predicted_fractions,
        scores,
    )
    correctness = {name: predictions.compute_correctness(name) for name in successful_trials}
    is_best_candidate = dict(
        zip(
            correctness,
            find_best_method_candidates(
                np.array(list(correctness.values())), predictions.groups, seed
            ).tolist(),
            strict=True,
        )
    )
    results = {}
    for cell in cells:
        name, trial = cell["name"], trials[cell["name"]]
        if trial.failure:
            results[name] = cell | {
                "accuracy": None,
                "tpr": dict.fromkeys(dataset.classes),
                "failure": trial.failure,
            }
            continue
        results[name] = (
            cell
            | _compute_rates(predictions, name, dataset.classes, critical_error)
            | _summarize_repeats(trial, plan, dataset.labels)
        )
        results[name] |= {
            "could_be_best": is_best_candidate[name],
            "frozen_scaling": trial.frozen_scaling,
            "failure": None,
        }
    best_name = max(
        correctness,
        key=lambda name: (
            round(correctness[name].mean(), 9),
            name == reference_name,
            results[name]["auc"] or 0,
        ),
    )
    majority_class = int(np.bincount(predictions.y_true).argmax())
    summary: dict[str, Any] = {
        "best": best_name,
        "baseline": float(np.mean(predictions.y_true == majority_class)),
        "commonest": dataset.classes[majority_class],
        "feared": critical_error,
        "pick_the_winner": None,
        "reference": results.pop(reference_name, None),
        "results": list(results.values()),
    }
    if plan.block_pair_splits and len(successful_trials) > 1:
        block_winners = _select_block_winners(successful_trials, plan, dataset.labels, reference_name)
        winner_correctness = np.array(
            [
                correctness[block_winners[block]][index]
                for index, block in enumerate(plan.block_by_sample[tested_rows])
            ]
        )
        interval = compute_binomial_interval(winner_correctness, predictions.groups)
        summary["pick_the_winner"] = {
            "accuracy": float(winner_correctness.mean()),
            "accuracy_interval": interval,
            "picks": block_winners,
        }
    return Comparison(summary, predictions)


def _collect_predictions(
    trial: Trial, plan: SplitPlan, dataset: Dataset, tested_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    counts = np.zeros((len(dataset.rows), len(dataset.classes)))
    scores = np.zeros_like(counts)
    for split_index, (_, test) in reversed(list(enumerate(plan.outer_splits))):
        counts[test, trial.split_results[split_index].predicted] += 1
        scores[test] = trial.split_results[split_index].scores
    return counts[tested_rows] / counts[tested_rows].sum(axis=1, keepdims=True), scores[tested_rows]


def _compute_rates(
    predictions: ComparisonPredictions, name: str, classes: list[str], critical_error: list[str] | None
) -> dict[str, Any]:
    correctness, class_masks = (
        predictions.compute_correctness(name),
        {label: predictions.y_true == class_index for class_index, label in enumerate(classes)},
    )
    confusion = np.array(
        [predictions.predicted_fractions[name][class_mask].sum(axis=0) for class_mask in class_masks.values()]
    )
    tpr = {
        label: float(correctness[class_mask].mean()) if class_mask.any() else None
        for label, class_mask in class_masks.items()
    }
    critical_error_rate = None
    if critical_error and (worst_class_mask := class_masks[critical_error[0]]).any():
        critical_error_rate = float(
            predictions.predicted_fractions[name][worst_class_mask, classes.index(critical_error[1])].mean()
        )
    return {
        "accuracy": float(correctness.mean()),
        "accuracy_interval": compute_binomial_interval(correctness, predictions.groups),
        "balanced_accuracy": float(np.mean([rate for rate in tpr.values() if rate is not None])),
        "tp": dict(zip(classes, confusion.diagonal().round(2).tolist(), strict=True)),
        "tpr": tpr,
        "tpr_intervals": {
            label: compute_binomial_interval(correctness[class_mask], predictions.groups[class_mask])
            if class_mask.any()
            else None
            for label, class_mask in class_masks.items()
        },
        "confusion": confusion.round(2).tolist(),
        "feared_rate": critical_error_rate,
    }


def _summarize_repeats(trial: Trial, plan: SplitPlan, labels: np.ndarray) -> dict[str, Any]:
    outer_results = [trial.split_results[split_index] for split_index in range(len(plan.outer_splits))]
    accuracies, balanced_accuracies, aucs, result_iterator = [], [], [], iter(outer_results)
    for splits in plan.repeats:
        split_results = [next(result_iterator) for _ in splits]
        y_true = labels[np.concatenate([test for _, test in splits])]
        is_correct = np.concatenate([split_result.predicted for split_result in split_results]) == y_true
        accuracies.append(is_correct.mean())
        balanced_accuracies.append(
            np.mean([is_correct[y_true == label].mean() for label in np.unique(y_true)])
        )
        if (
            auc := compute_macro_auc(
                y_true,
                normalize_scores(np.concatenate([split_result.scores for split_result in split_results])),
            )
        ) is not None:
            aucs.append(auc)
    settings_counts = Counter(
        json.dumps(split_result.settings, default=str)
        for split_result in outer_results
        if split_result.settings
    )
    # With few test rows the timing is mostly call overhead, so the minimum is the best estimate.
    seconds = [
        split_result.seconds
        for split_result in trial.split_results.values()
        if split_result.seconds is not None
    ]
    return {
        "auc": float(np.mean(aucs)) if aucs else None,
        "repeat_accuracies": list(map(float, accuracies)),
        "accuracy_sd": float(np.std(accuracies, ddof=1)) if len(accuracies) > 1 else None,
        "balanced_accuracy_sd": float(np.std(balanced_accuracies, ddof=1))
        if len(balanced_accuracies) > 1
        else None,
        "chosen": [
            {"settings": json.loads(settings_json), "folds": count}
            for settings_json, count in settings_counts.most_common()
        ],
        "grading_seconds": min(seconds, default=None),
    }


def _select_block_winners(
    trials: dict[str, Trial], plan: SplitPlan, labels: np.ndarray, reference_name: str | None
) -> list[str]:
    """Return, for each block, the most accurate method without that block. Ties go to `reference_name`."""
    names = sorted(trials, key=lambda name: name != reference_name)
    correct_counts = np.zeros((len(names), plan.block_by_sample.max() + 1))
    for split_index, (pair, (_, test)) in enumerate(plan.block_pair_splits.items(), len(plan.outer_splits)):
        for method_index, name in enumerate(names):
            if split_result := trials[name].split_results.get(split_index):
                for block in pair:
                    correct_counts[method_index, block] += np.sum(
                        (split_result.predicted == labels[test])[plan.block_by_sample[test] != block]
                    )
    return [names[method_index] for method_index in correct_counts.argmax(axis=0)]
