"""The history of machine labeling rounds. Reading it imports no classifier."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cellqc.core.types import Label
from cellqc.services.writes import write_service
from cellqc.storage.project import Project

ROUND_RECORD_KIND = "labelling round"


@dataclass(frozen=True)
class LabelingRound:
    """The outcome of one round. The correct counts are out of `check_count`."""

    number: int
    author: str
    method: dict[str, Any]
    label_count: int
    check_count: int
    supervised_correct_count: int
    semi_supervised_correct_count: int
    machine_label_count: int
    stop_reason: str
    trend_points: list[dict[str, Any]]
    advice: str
    # The label history's revision before the round wrote to it.
    start_revision: int
    is_rolled_back: bool = False
    # The fraction that a model trained now would grade automatically. None with too few labels to estimate
    # it.
    estimated_coverage: float | None = None

    @property
    def is_semi_supervised_worse(self) -> bool:
        return self.supervised_correct_count > self.semi_supervised_correct_count

    @property
    def best_correct_count(self) -> int:
        """The correct count of the better classifier, which is the one that a model would use."""
        return max(self.supervised_correct_count, self.semi_supervised_correct_count)


def encode_round(labeling_round: LabelingRound) -> dict[str, Any]:
    return {
        "number": labeling_round.number,
        "author": labeling_round.author,
        "method": labeling_round.method,
        "labels": labeling_round.label_count,
        "checks": labeling_round.check_count,
        "supervised": labeling_round.supervised_correct_count,
        "semi_supervised": labeling_round.semi_supervised_correct_count,
        "machine_labels": labeling_round.machine_label_count,
        "stopped": labeling_round.stop_reason,
        "points": labeling_round.trend_points,
        "advice": labeling_round.advice,
        "before": labeling_round.start_revision,
        "rolled_back": labeling_round.is_rolled_back,
        "graded_share": labeling_round.estimated_coverage,
    }


def _decode_round(body: dict[str, Any]) -> LabelingRound:
    return LabelingRound(
        number=body["number"],
        author=body["author"],
        method=body["method"],
        label_count=body["labels"],
        check_count=body["checks"],
        supervised_correct_count=body["supervised"],
        semi_supervised_correct_count=body["semi_supervised"],
        machine_label_count=body["machine_labels"],
        stop_reason=body["stopped"],
        trend_points=body["points"],
        advice=body["advice"],
        start_revision=body["before"],
        is_rolled_back=body["rolled_back"],
        estimated_coverage=body["graded_share"],
    )


def list_rounds(project: Project) -> list[LabelingRound]:
    """Return all rounds, newest first."""
    return [
        _decode_round(project.records.get_body(record.id))
        for record in project.records.list_by_kind(ROUND_RECORD_KIND)
    ]


def get_latest_round(project: Project) -> LabelingRound | None:
    return next(
        (labeling_round for labeling_round in list_rounds(project) if not labeling_round.is_rolled_back), None
    )


def get_next_round_number(project: Project) -> int:
    return len(project.records.list_by_kind(ROUND_RECORD_KIND)) + 1


@write_service
def accept_machine_labels(project: Project, labels: Iterable[Label], author: str) -> None:
    """Accept machine labels in bulk, uninspected. Rolling back their round also reverts the acceptance."""
    if (latest_round := get_latest_round(project)) is None:
        return
    with project.database.transaction():
        # Another person may have labelled some since they were shown.
        sample_ids = {label.sample_id for label in labels} - project.labels.get_human_labels().keys()
        machine_labels = project.labels.get_machine_labels(sample_ids).values()
        confidences = {label.sample_id: label.confidence or 0.0 for label in machine_labels}
        project.labels.add(
            {label.sample_id: label.name for label in machine_labels},
            author,
            "accepted",
            confidences=confidences,
            round_id=latest_round.number,
        )
