"""Classification metrics. Classes are indexed from 0, and confusion matrix rows are the true classes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

Interval = tuple[float, float]


@dataclass(frozen=True)
class ClassificationScores:
    """Fractions, with 95% confidence intervals adjusted for groups. The TPR of a class with no samples is
    None.
    """

    accuracy: float
    accuracy_interval: Interval
    balanced_accuracy: float
    auc: float | None
    tpr: list[float | None]
    tpr_intervals: list[Interval | None]
    confusion: list[list[int]]
    baseline: float


def compute_confusion_matrix(y_true: np.ndarray, y_pred: np.ndarray, class_count: int) -> np.ndarray:
    return np.bincount(y_true * class_count + y_pred, minlength=class_count**2).reshape(
        class_count, class_count
    )


def compute_binary_auc(is_positive: np.ndarray, scores: np.ndarray) -> float:
    """Return the probability that a positive scores above a negative, with ties counting as one half."""
    negative_scores = np.sort(scores[~is_positive])
    doubled_u_statistic = sum(
        np.searchsorted(negative_scores, scores[is_positive], side).sum() for side in ("left", "right")
    )
    return float(doubled_u_statistic / (2 * len(negative_scores) * is_positive.sum()))


def compute_macro_auc(y_true: np.ndarray, scores: np.ndarray) -> float | None:
    """Return the unweighted mean of the one-versus-rest AUCs of the classes in `y_true`."""
    present_classes = np.unique(y_true)
    if len(present_classes) < 2:
        return None
    return float(
        np.mean(
            [
                compute_binary_auc(y_true == class_index, scores[:, class_index])
                for class_index in present_classes
            ]
        )
    )


def compute_binomial_interval(outcomes: np.ndarray, groups: np.ndarray | None = None) -> Interval:
    """Return the 95% Clopper–Pearson interval for the mean of binary `outcomes`.

    The sample size is divided by the design effect of `groups`.
    """
    proportion, sample_size = float(outcomes.mean()), float(len(outcomes))
    if groups is not None:
        group_indices = np.unique(groups, return_inverse=True)[1]
        group_count = group_indices.max() + 1
        total_variance = (
            np.sum(np.bincount(group_indices, outcomes - proportion) ** 2)
            * group_count
            / max(group_count - 1, 1)
        )
        # With zero variance (no failures or no successes), assume that the members of a group are fully
        # correlated.
        sample_size = (
            min(sample_size, proportion * (1 - proportion) * sample_size**2 / total_variance)
            if total_variance > 1e-12
            else float(group_count)
        )
    successes, failures = proportion * sample_size, (1 - proportion) * sample_size
    lower = betaincinv(successes, failures + 1, 0.025) if successes > 0 else 0.0
    upper = betaincinv(successes + 1, failures, 0.975) if failures > 0 else 1.0
    return float(lower), float(upper)


def score_predictions(
    y_true: np.ndarray,
    scores: np.ndarray,
    groups: np.ndarray | None = None,
    y_pred: np.ndarray | None = None,
) -> ClassificationScores:
    """Evaluate a samples × classes matrix of `scores`.

    Pass `y_pred` for classifiers whose prediction is not the class with the highest score.
    """
    class_count = scores.shape[1]
    y_pred = scores.argmax(axis=1) if y_pred is None else y_pred
    is_correct = (y_pred == y_true).astype(float)
    class_masks = [y_true == class_index for class_index in range(class_count)]
    tpr = [float(is_correct[class_mask].mean()) if class_mask.any() else None for class_mask in class_masks]
    return ClassificationScores(
        accuracy=float(is_correct.mean()),
        accuracy_interval=compute_binomial_interval(is_correct, groups),
        balanced_accuracy=float(np.mean([rate for rate in tpr if rate is not None])),
        auc=compute_macro_auc(y_true, scores),
        tpr=tpr,
        tpr_intervals=[
            compute_binomial_interval(is_correct[class_mask], None if groups is None else groups[class_mask])
            if class_mask.any()
            else None
            for class_mask in class_masks
        ],
        confusion=compute_confusion_matrix(y_true, y_pred, class_count).tolist(),
        baseline=float(np.bincount(y_true).max() / len(y_true)),
    )
