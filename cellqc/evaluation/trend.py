"""Estimate from the random check sample whether more labels still improve accuracy."""

from dataclasses import dataclass

import numpy as np

from cellqc.estimators.embedding import Embedding
from cellqc.evaluation.labeling_round import CheckResult, SemiSupervisedMethod, evaluate_on_check_rows
from cellqc.metrics.classification import compute_binomial_interval

MIN_CHECK_COUNT = 12
# If doubling the labels can gain at most this much accuracy, the curve has reached a plateau.
MAX_NEGLIGIBLE_GAIN = 0.05
PLATEAU_MESSAGE = "More labels have stopped helping."


@dataclass(frozen=True)
class TrendPoint:
    """The default method's accuracies after the first `labels` labels. `low` and `high` bound the higher
    one.
    """

    labels: int
    supervised: float
    semi_supervised: float
    low: float
    high: float


@dataclass(frozen=True)
class AccuracyTrend:
    points: list[TrendPoint]
    advice: str


def compute_accuracy_trend(
    embedding: Embedding,
    labels: np.ndarray,
    groups: np.ndarray,
    check_rows: np.ndarray,
    labeling_order: np.ndarray,
    latest_check_result: CheckResult | None = None,
) -> AccuracyTrend:
    """Evaluate the first quarter, half and all of `labeling_order` on the current `check_rows`.

    All points share one check sample, so they differ only in their training labels. `latest_check_result`
    is the default method's result with all labels, if it is already computed.
    """
    points, correctness = [], []
    for label_count in sorted(
        {len(labeling_order) // 4, len(labeling_order) // 2, len(labeling_order)} - {0, 1}
    ):
        training_mask = np.isin(np.arange(len(labels)), labeling_order[:label_count])
        cached_result = latest_check_result if label_count == len(labeling_order) else None
        check_result = cached_result or evaluate_on_check_rows(
            SemiSupervisedMethod(), embedding, labels, groups, check_rows, training_mask=training_mask
        )
        if len(check_result.rows):
            correctness.append(
                check_result.supervised_correct
                if check_result.is_supervised_better
                else check_result.semi_supervised_correct
            )
            interval = compute_binomial_interval(correctness[-1], groups[check_rows])
            points.append(
                TrendPoint(
                    label_count,
                    float(check_result.supervised_correct.mean()),
                    float(check_result.semi_supervised_correct.mean()),
                    *interval,
                )
            )
    if not correctness:
        return AccuracyTrend(
            points, "There is no check score yet: it needs check images of two or more groups."
        )
    previous_index = max(len(correctness) - 2, 0)
    return AccuracyTrend(
        points,
        describe_trend(
            correctness[previous_index], correctness[-1], points[previous_index].labels, points[-1].labels
        ),
    )


def describe_trend(
    correct_before: np.ndarray, correct_after: np.ndarray, label_count_before: int, label_count_after: int
) -> str:
    """Return advice on further labeling, given which check images were correct at two label counts."""
    check_count = len(correct_after)
    if check_count < MIN_CHECK_COUNT:
        return f"{check_count} check images are too few to rely on. Keep labelling."
    improved_count, regressed_count = (
        int(np.sum(correct_after & ~correct_before)),
        int(np.sum(correct_before & ~correct_after)),
    )
    change_text = (
        f"From {label_count_before:,} to {label_count_after:,} labels, the check images graded right went from {correct_before.sum()} to "
        f"{correct_after.sum()} of {check_count}."
    )
    # The standard error of a paired difference. Adding 1 keeps it from vanishing in a small sample.
    standard_error = np.sqrt(improved_count + regressed_count + 1)
    if improved_count - regressed_count > standard_error:
        return f"More labels are still helping. {change_text}"
    if regressed_count - improved_count > standard_error:
        return f"{change_text} Look for wrong labels under Audit."
    if max(improved_count - regressed_count, 0) + standard_error <= MAX_NEGLIGIBLE_GAIN * check_count:
        return f"{PLATEAU_MESSAGE} {change_text}"
    if correct_after.all():
        return "Every check is right, so they cannot show whether more labels would help."
    return f"{change_text} That is too small a change to judge by."
