"""Estimates of how a model and its review policy will perform on new images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cellqc.classification.card import ExpectedPerformance
from cellqc.classification.cross_validation import OutOfFoldPredictions
from cellqc.classification.model import Model
from cellqc.classification.review_policy import ReviewPolicy, fit_review_policy
from cellqc.classification.specimen_model import SpecimenModel
from cellqc.metrics.folds import make_grouped_folds
from cellqc.metrics.thresholds import Aims, compute_class_memberships, compute_min_sample_count

# With n random checks, the pool's accuracy estimate is corrected by their mean residual times n / (n + this).
_CHECK_PRIOR_COUNT = 50


def estimate_performance(model: Model, targets: Aims | None = None) -> ExpectedPerformance:
    """Return the expected performance at `targets`, which default to the model's own."""
    if model.specimen_model:
        performance = _estimate_by_specimen(model, model.specimen_model, targets or model.targets)
    else:
        performance = estimate_policy_performance(
            model.review_policy if targets is None else replace(model.review_policy, targets=targets),
            model.quality_thresholds.max_distance,
        )
        pass_rate = _get_anomaly_pass_rate(model) * (1 - model.card.input_failure_rate)
        performance = replace(performance, review_fraction=1 - (1 - performance.review_fraction) * pass_rate)
    if not model.awaits_confirmation:
        return performance
    critical_error_rate, class_error_rates = (
        performance.critical_error_rate and 0.0,
        dict.fromkeys(model.classes, 0.0),
    )
    return replace(
        performance,
        review_fraction=1.0,
        graded_accuracy=None,
        class_error_rates=class_error_rates,
        critical_error_rate=critical_error_rate,
    )


def estimate_policy_performance(policy: ReviewPolicy, max_distance: float = np.inf) -> ExpectedPerformance:
    """Return the expected performance of `policy`. Without a pool, each fold uses thresholds fitted on the
    other folds.
    """
    predicted, memberships = (
        policy.population.predicted,
        compute_class_memberships(policy.population_probabilities, policy.population_labels),
    )
    warning = _format_label_shortage(policy.out_of_fold, policy.classes, policy.targets)
    performance = _summarize_performance(
        _find_automatic_rows(policy, max_distance),
        predicted,
        memberships,
        policy.classes,
        policy.targets,
        warning,
    )
    if not policy.pool_predictions:
        return performance
    return replace(
        performance, accuracy=_estimate_accuracy(policy, memberships[np.arange(len(predicted)), predicted])
    )


def _estimate_by_specimen(model: Model, specimen_model: SpecimenModel, targets: Aims) -> ExpectedPerformance:
    columns = []
    for is_lone_field in (False, True):
        classifier = specimen_model.get_classifier(is_lone_field)
        policy = specimen_model.create_policy(is_lone_field, model.classes, targets)
        # A false alarm in any one of its fields sends a specimen to review.
        pass_rates = _get_anomaly_pass_rate(model) ** classifier.field_counts
        automatic = _find_automatic_rows(policy, classifier.max_distance) * pass_rates
        out_of_fold = classifier.out_of_fold
        columns.append(
            [array[policy.is_specimen] for array in (automatic, out_of_fold.predicted, out_of_fold.y_true)]
        )
    automatic, predicted, y_true = map(np.concatenate, zip(*columns, strict=True))
    warning = _format_label_shortage(specimen_model.colony_classifier.out_of_fold, model.classes, targets)
    memberships = np.eye(len(model.classes))[y_true]
    return replace(
        _summarize_performance(automatic, predicted, memberships, model.classes, targets, warning),
        by_specimen=True,
    )


def _get_anomaly_pass_rate(model: Model) -> float:
    """Return the probability that a typical field has no anomalous area."""
    if not model.anomaly_detectors:
        return 1.0
    from cellqc.anomaly.detector import FALSE_ALARM_RATE

    return 1 - FALSE_ALARM_RATE / model.fields_per_specimen


def _find_automatic_rows(policy: ReviewPolicy, max_distance: float) -> np.ndarray:
    out_of_fold, population = policy.out_of_fold, policy.population
    is_automatic = (population.distances <= max_distance) & ~policy.is_novel(population)
    if policy.pool_predictions:
        return is_automatic & ~policy.is_uncertain(population)
    for fold in np.unique(out_of_fold.folds):
        is_in_fold = out_of_fold.folds == fold
        is_automatic[is_in_fold] &= ~policy.fit_thresholds_on(~is_in_fold).needs_review(
            policy.population_probabilities[is_in_fold], out_of_fold.predicted[is_in_fold]
        )
    return is_automatic


def _summarize_performance(
    automatic: np.ndarray,
    predicted: np.ndarray,
    memberships: np.ndarray,
    classes: Sequence[str],
    targets: Aims,
    warning: str,
) -> ExpectedPerformance:
    """`automatic` is each row's probability of being graded with no review."""
    correct_probabilities = memberships[np.arange(len(predicted)), predicted]
    # [class, grade]: the fraction of the class that gets the grade without review.
    automatic_confusion = (
        (memberships.T * automatic)
        @ np.eye(len(classes))[predicted]
        / np.maximum(memberships.sum(axis=0), 1e-9)[:, None]
    )
    critical_error_rate = None
    if targets.feared and set(targets.feared) <= set(classes):
        critical_error_rate = float(
            automatic_confusion[classes.index(targets.feared[0]), classes.index(targets.feared[1])]
        )
    np.fill_diagonal(automatic_confusion, 0)
    return ExpectedPerformance(
        review_fraction=float(1 - automatic.mean()),
        graded_accuracy=float(np.average(correct_probabilities, weights=automatic))
        if automatic.any()
        else None,
        class_error_rates=dict(zip(classes, automatic_confusion.sum(axis=1).tolist(), strict=True)),
        critical_error_rate=critical_error_rate,
        warning=warning,
    )


def estimate_review_fraction_from_scores(
    scores: np.ndarray,
    predicted: np.ndarray,
    y_true: np.ndarray,
    groups: np.ndarray,
    classes: Sequence[str],
    targets: Aims | None = None,
) -> float:
    """Return the fraction that a model with these out-of-fold `scores` (samples × classes) would send to
    review.

    No feature vectors are available, so novelty is estimated from the scores alone.
    """
    zeros, folds = np.zeros(len(y_true)), np.zeros(len(y_true), int)
    for fold, (_, test) in enumerate(make_grouped_folds(y_true, groups)):
        folds[test] = fold
    out_of_fold = OutOfFoldPredictions(scores, predicted, zeros, zeros, y_true, groups, folds, zeros > 0)
    return estimate_policy_performance(
        fit_review_policy(out_of_fold, None, classes, targets or Aims())
    ).review_fraction


def _estimate_accuracy(policy: ReviewPolicy, correct_probabilities: np.ndarray) -> float:
    """Return the accuracy that the probabilities imply, corrected by their residuals on the random checks."""
    check_rows = np.flatnonzero(policy.out_of_fold.is_random_check)
    residuals = (
        correct_probabilities[check_rows]
        - policy.population_probabilities[check_rows, policy.out_of_fold.predicted[check_rows]]
    )
    return float(
        np.clip(correct_probabilities.mean() + residuals.sum() / (len(check_rows) + _CHECK_PRIOR_COUNT), 0, 1)
    )


def _format_label_shortage(out_of_fold: OutOfFoldPredictions, classes: Sequence[str], targets: Aims) -> str:
    shortages = []
    for class_index, class_name in enumerate(classes):
        is_critical = targets.feared is not None and targets.feared[0] == class_name
        required_count = compute_min_sample_count(
            min(targets.class_error, targets.feared_error if is_critical else 1)
        )
        if (
            group_count := len(np.unique(out_of_fold.groups[out_of_fold.y_true == class_index]))
        ) < required_count:
            shortages.append(f"{class_name} has {group_count} of {required_count}")
    if not shortages:
        return ""
    return (
        "There are too few labels to be sure that the model meets its aims. Each class needs independent examples "
        f"(images of one colony, well or slide count once): {', '.join(shortages)}. Until then, check its grades."
    )
