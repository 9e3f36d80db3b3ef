"""The table of Sigdel 2014: five classifiers, with and without unlabeled data, at 1 to 20% labeled."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cellqc import registry
from cellqc.classification.suite import Study
from cellqc.core.errors import InsufficientLabelsError
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback
from cellqc.estimators.semi_supervised import UNLABELED
from cellqc.evaluation.labeling_round import SemiSupervisedMethod
from cellqc.features.matrix import FeatureMatrix
from cellqc.metrics.classification import compute_confusion_matrix
from cellqc.registry.semi_supervised import LEARNERS

LABELED_PERCENTAGES = (1, 2, 5, 10, 20)


def build_study(
    thresholds: Sequence[float] = (0.95,), neighbours: Sequence[int] = (10,), repeats: int = 10
) -> Study:
    return Study(
        registry.get_recipe("sigdel"),
        partial(_run_study, thresholds=thresholds, neighbor_counts=neighbours, repeats=repeats),
        row_title="Learner and method",
        column_title="Labelled",
        protocol=(
            f"Means of {repeats} draws of labels that every method shares. The rest is the unlabelled pool, "
            "and is scored unless it shares a group with a labelled image."
        ),
    )


def sample_labeled_mask(labels: np.ndarray, groups: np.ndarray, percentage: int, seed: int) -> np.ndarray:
    """Return a mask of `percentage` of each class, at least one row, taking groups in a random order."""
    group_indices = np.unique(groups, return_inverse=True)[1]
    rng = np.random.default_rng([seed, percentage])
    order = np.lexsort((rng.random(len(labels)), rng.random(group_indices.max() + 1)[group_indices]))
    is_labeled = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        rows = order[labels[order] == label]
        is_labeled[rows[: max(1, round(len(rows) * percentage / 100))]] = True
    return is_labeled


def _compute_confusion_matrices(
    trial: tuple[str, int, int],
    X: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    class_count: int,
    thresholds: Sequence[float],
    neighbor_counts: Sequence[int],
) -> dict[str, np.ndarray]:
    classifier, percentage, seed = trial
    is_labeled = sample_labeled_mask(labels, groups, percentage, seed)
    is_scored = ~np.isin(groups, groups[is_labeled])
    if not is_scored.any():
        raise InsufficientLabelsError(
            "Once each class has a label, no group is left to score on. Add more images."
        )
    methods = {
        f"self-training {threshold}": SemiSupervisedMethod("self-training", classifier, threshold=threshold)
        for threshold in thresholds
    }
    methods |= {
        f"YATSI {neighbor_count}": SemiSupervisedMethod("yatsi", classifier, neighbor_count=neighbor_count)
        for neighbor_count in neighbor_counts
    }
    training_labels = np.where(is_labeled, labels, UNLABELED)
    fitted_wrappers = {
        name: method.build_wrapper(seed).fit(X, training_labels) for name, method in methods.items()
    }
    predictions = {"supervised": next(iter(fitted_wrappers.values())).supervised_.predict(X)}
    predictions |= {name: wrapper.transduction_ for name, wrapper in fitted_wrappers.items()}
    return {
        name: compute_confusion_matrix(labels[is_scored], y_pred[is_scored], class_count)
        for name, y_pred in predictions.items()
    }


def _run_study(
    features: FeatureMatrix,
    labels: np.ndarray,
    groups: np.ndarray,
    classes: list[str],
    seed: int,
    progress: ProgressCallback,
    *,
    repeats: int,
    **settings: Any,
) -> list[dict[str, Any]]:
    cells = [(classifier, percentage) for classifier in LEARNERS for percentage in LABELED_PERCENTAGES]
    trials = [
        (classifier.name, percentage, seed + repeat)
        for classifier, percentage in cells
        for repeat in range(repeats)
    ]
    run_trial = partial(
        _compute_confusion_matrices,
        X=features.values,
        labels=labels,
        groups=groups,
        class_count=len(classes),
        **settings,
    )
    trial_confusions = list(map_parallel(run_trial, trials, "Learning from few labels", progress))
    results = []
    for cell_index, (classifier, percentage) in enumerate(cells):
        repeat_confusions = trial_confusions[cell_index * repeats : (cell_index + 1) * repeats]
        for method in repeat_confusions[0]:
            cell = {
                "name": f"{classifier.name}/{method.lower().replace(' ', '-')}/{percentage}%",
                "row": f"{classifier.title}, {method}",
                "column": f"{percentage}%",
            }
            results.append(
                cell
                | _summarize_confusions(
                    np.array([confusions[method] for confusions in repeat_confusions]), classes
                )
            )
    return results


def _summarize_confusions(confusions: np.ndarray, classes: list[str]) -> dict[str, Any]:
    accuracies = np.trace(confusions, axis1=1, axis2=2) / confusions.sum(axis=(1, 2))
    pooled = confusions.sum(axis=0)
    tpr = {
        name: float(row[class_index] / row.sum()) if row.any() else None
        for class_index, (name, row) in enumerate(zip(classes, pooled, strict=True))
    }
    return {
        "accuracy": float(accuracies.mean()),
        "accuracy_sd": float(accuracies.std(ddof=min(len(accuracies) - 1, 1))),
        "balanced_accuracy": float(np.mean([rate for rate in tpr.values() if rate is not None])),
        "tpr": tpr,
    }
