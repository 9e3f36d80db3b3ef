"""Running, describing and rolling back machine labeling rounds."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cellqc.core.errors import InvalidParameterError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.types import MACHINE_AUTHOR
from cellqc.estimators.active_learning import QUEUE_SIZE
from cellqc.estimators.semi_supervised import UNLABELED
from cellqc.evaluation.coverage_estimate import estimate_coverage, extrapolate_coverage
from cellqc.evaluation.labeling_round import decode_method, encode_method
from cellqc.evaluation.trend import PLATEAU_MESSAGE, compute_accuracy_trend
from cellqc.services.jobs import has_active_job, start_job
from cellqc.services.labeling.pool import ensure_pool
from cellqc.services.labeling.pool_labels import PoolLabels
from cellqc.services.labeling.round_history import (
    ROUND_RECORD_KIND,
    LabelingRound,
    encode_round,
    get_latest_round,
    get_next_round_number,
)
from cellqc.services.projects.settings import get_project_targets
from cellqc.services.writes import write_service
from cellqc.storage.project import Project

ROUND_JOB = "labelling round"
# A machine label is stored again only if its class changes, or its confidence by this much.
_MIN_CONFIDENCE_CHANGE = 0.1


def describe_round(
    labeling_round: LabelingRound, unlabeled_count: int, item_noun: str = "image"
) -> list[str]:
    """Return sentences on the expected model coverage and on what to do next."""
    next_queue_size, coverage = min(QUEUE_SIZE, unlabeled_count), labeling_round.estimated_coverage
    # The trend is that of the default method, and would not match another's score.
    advice = labeling_round.advice if labeling_round.method["kind"] == "default" else ""
    if coverage is None:
        forecast = ""
    elif not (rounded_coverage := _round_coverage(coverage)):
        forecast = f"A model made now would send almost every {item_noun} to review."
    else:
        projected_coverage = _round_coverage(
            extrapolate_coverage(coverage, labeling_round.label_count, next_queue_size)
        )
        expects_gain = (
            projected_coverage > rounded_coverage
            and next_queue_size == QUEUE_SIZE
            and not advice.startswith(PLATEAU_MESSAGE)
        )
        forecast = f"A model made now would grade about {rounded_coverage:.0%} of {item_noun}s by itself"
        forecast += (
            f"; {next_queue_size} more labels should make it {projected_coverage:.0%}."
            if expects_gain
            else "."
        )
    if next_queue_size < QUEUE_SIZE:
        advice = (
            f"Only {unlabeled_count} {item_noun}{' is' if unlabeled_count == 1 else 's are'} left to label."
        )
        advice = advice if unlabeled_count else "Every image has a label. Make a model, or add more images."
    return [sentence for sentence in (forecast, advice) if sentence]


def _round_coverage(coverage: float) -> float:
    """Round to the nearest 0.05, which is the estimate's precision, and cap at 0.95."""
    return min(round(coverage * 20), 19) / 20


@write_service
def run_round(
    project: Project,
    progress: ProgressCallback = ignore_progress,
    *,
    author: str,
    method: dict[str, Any] | None = None,
) -> int:
    """Train on the human labels, replace the machine labels, and return the round number. `method` is from
    `encode_method`.
    """
    decoded_method, pool = decode_method(method), ensure_pool(project, progress)
    pool_labels = PoolLabels.load(project, pool)
    trend_arguments = pool.embedding, pool_labels.y, pool.groups, pool_labels.check_rows
    training_result = pool_labels.train_classifier(decoded_method, progress)
    accuracy_trend = compute_accuracy_trend(
        *trend_arguments,
        pool_labels.inspected_rows,
        training_result.check_result if decoded_method.kind == "default" else None,
    )
    coverage_arguments = (
        pool.embedding,
        pool_labels.y,
        pool.groups,
        pool_labels.inspected_rows,
        pool_labels.check_rows,
    )
    coverage = estimate_coverage(
        *coverage_arguments,
        pool_labels.classes,
        get_project_targets(project),
        uses_self_training=not training_result.check_result.is_supervised_better,
    )
    predicted_classes, confidences = (
        training_result.estimator.pseudo_labels_,
        training_result.estimator.confidence_,
    )
    # Check rows get no machine label, so that they can be labeled blind.
    rows = pool_labels.unlabeled_rows[predicted_classes[pool_labels.unlabeled_rows] != UNLABELED]
    rows = rows[~np.isin(pool.sample_ids[rows], list(project.labels.get_rejected_sample_ids()))]
    predictions = {
        sample_id: (pool_labels.classes[predicted_classes[row]], float(confidences[row]))
        for row in rows
        for sample_id in pool.get_field_ids(int(pool.sample_ids[row]))
    }
    progress("Storing the machine's labels", 0, 1)
    with project.database.transaction():
        labeling_round = LabelingRound(
            number=get_next_round_number(project),
            author=author,
            method=encode_method(decoded_method),
            label_count=len(pool_labels.inspected_rows),
            check_count=len(training_result.check_result.rows),
            supervised_correct_count=int(training_result.check_result.supervised_correct.sum()),
            semi_supervised_correct_count=int(training_result.check_result.semi_supervised_correct.sum()),
            machine_label_count=len(rows),
            stop_reason=training_result.estimator.stop_reason_,
            trend_points=[
                {
                    "labels": point.labels,
                    "supervised": point.supervised,
                    "semi_supervised": point.semi_supervised,
                    "low": point.low,
                    "high": point.high,
                }
                for point in accuracy_trend.points
            ],
            advice=accuracy_trend.advice,
            start_revision=project.labels.get_revision(),
            estimated_coverage=coverage,
        )
        _store_machine_labels(project, predictions, labeling_round.number)
        project.records.add(ROUND_RECORD_KIND, str(labeling_round.number), encode_round(labeling_round))
    return labeling_round.number


@write_service
def start_round(project: Project, author: str) -> None:
    """Run a round with the project's method. The default method is faster than starting a job, so it runs inline."""
    method = project.settings.labeling_method
    if decode_method(method).kind == "default":
        run_round(project, author=author, method=method)
    elif not has_active_job(project, ROUND_JOB):
        start_job(project, ROUND_JOB, author=author, method=method)


@write_service
def roll_back_round(project: Project, round_number: int, author: str) -> None:
    """Restore the machine labels from before the latest round. Labels that users gave individually are
    kept.
    """
    with project.database.transaction():
        labeling_round = get_latest_round(project)
        if labeling_round is None or labeling_round.number != round_number:
            raise InvalidParameterError("Only the latest round can be rolled back.")
        earlier_labels = {
            label.sample_id: label
            for label in project.labels.get_history()
            if label.origin == "machine" and label.id <= labeling_round.start_revision
        }
        rejected_ids = project.labels.get_rejected_sample_ids()
        labels_to_restore = {
            sample_id: label
            for sample_id, label in earlier_labels.items()
            if label.name and sample_id not in rejected_ids
        }
        current_label_ids = {
            sample_id: label.id for sample_id, label in project.labels.get_machine_labels().items()
        }
        project.labels.add(
            dict.fromkeys(current_label_ids.keys() - labels_to_restore.keys()),
            MACHINE_AUTHOR,
            "machine",
            round_id=round_number,
        )
        project.labels.restore(
            [
                label
                for label in labels_to_restore.values()
                if current_label_ids.get(label.sample_id) != label.id
            ]
        )
        bulk_accepted_labels = [
            label
            for label in project.labels.list_latest_per_author()
            if label.is_bulk_accepted and label.round_id == round_number
        ]
        for label_author in {label.author for label in bulk_accepted_labels}:
            project.labels.add(
                {label.sample_id: None for label in bulk_accepted_labels if label.author == label_author},
                label_author,
                "accepted",
                round_id=round_number,
            )
        record = next(
            record
            for record in project.records.list_by_kind(ROUND_RECORD_KIND)
            if record.name == str(round_number)
        )
        project.records.update_body(record.id, encode_round(labeling_round) | {"rolled_back": True})


def _store_machine_labels(
    project: Project, predictions: Mapping[int, tuple[str, float]], round_number: int
) -> None:
    previous_labels = project.labels.get_machine_labels()
    class_names: dict[int, str | None] = dict.fromkeys(previous_labels.keys() - predictions.keys())
    confidences = {}
    for sample_id, (class_name, confidence) in predictions.items():
        previous_label = previous_labels.get(sample_id)
        if (
            not previous_label
            or previous_label.name != class_name
            or abs((previous_label.confidence or 0) - confidence) >= _MIN_CONFIDENCE_CHANGE
        ):
            class_names[sample_id], confidences[sample_id] = class_name, confidence
    project.labels.add(class_names, MACHINE_AUTHOR, "machine", confidences=confidences, round_id=round_number)
