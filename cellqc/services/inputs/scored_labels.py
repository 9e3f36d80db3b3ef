"""Select the labels that a model may be scored on.

A label that answers a suggestion is either an agreement or a correction. Scoring one kind without the other
selects samples by whether the suggestion was right, so both kinds are scored, or neither is.
"""

from collections import Counter
from dataclasses import dataclass, replace

from cellqc.core.types import Label, LabelOrigin
from cellqc.storage.project import Project

# A batch's reviews are scored once this fraction of its grades has an answer. Below it, the answered grades
# are those that looked wrong, or those that the grader was least sure of.
_MIN_ANSWERED_FRACTION = 0.95
# One correction can complete a tiny batch, so a grader's batches below this size are pooled.
_MIN_BATCH_SIZE = 20


@dataclass(frozen=True)
class ScoredLabels:
    # The current labels by sample id. The origin is "person" if a label is scored, and "accepted" for any
    # other human label.
    by_sample: dict[int, Label]
    # User-facing sentences on how the selection affects the scores.
    notes: list[str]


def select_scored_labels(project: Project, score_partial_reviews: bool = False) -> ScoredLabels:
    """`score_partial_reviews` also scores the reviews of batches that are only partly answered."""
    labels = project.labels.get_current()
    complete_review_ids, partial_review_ids = _split_review_labels(project)
    scored_ids = project.labels.get_queued_ids() | complete_review_ids
    unscored_ids = project.labels.get_machine_override_ids()
    (scored_ids if score_partial_reviews else unscored_ids).update(partial_review_ids)

    def get_scoring_origin(label: Label) -> LabelOrigin:
        if label.name is None or label.effective_origin == "machine":
            return label.origin
        return (
            "person" if label.id in scored_ids else "accepted" if label.id in unscored_ids else label.origin
        )

    named_labels = {label.id: label for label in labels.values() if label.name}
    agreement_count = sum(
        label.effective_origin == "accepted" and label.id in scored_ids for label in named_labels.values()
    )
    notes = []
    if agreement_count:
        notes.append(
            f"Agreements with a suggestion are scored as well as corrections. There are {agreement_count:,}, "
            "and they flatter the model that made the suggestion if people agreed without looking."
        )
    if partial_count := len(partial_review_ids & named_labels.keys()):
        notes.append(
            f"Answers from partly reviewed batches ({partial_count:,}) are scored, since there are too few other "
            "labels. They are not a random sample, so the scores may be too low."
            if score_partial_reviews
            else f"Answers from partly reviewed batches ({partial_count:,}) are not scored, since they are not a "
            "random sample. They count once the whole batch has been reviewed."
        )
    return ScoredLabels(
        {sample_id: replace(label, origin=get_scoring_origin(label)) for sample_id, label in labels.items()},
        notes,
    )


def _split_review_labels(project: Project) -> tuple[set[int], set[int]]:
    """Return the ids of the review labels from fully answered batches, and of those from the others."""
    reviews = project.grades.list_review_labels()
    if not reviews:
        return set(), set()
    stratum_by_batch: dict[int, tuple[str, int | None]] = {}
    missing_counts: Counter[tuple[str, int | None]] = Counter()
    total_counts: Counter[tuple[str, int | None]] = Counter()
    for batch_id, model_id, grade_count, answered_count in project.grades.count_answers_by_batch():
        stratum = ("batch", batch_id) if grade_count >= _MIN_BATCH_SIZE else ("model", model_id)
        stratum_by_batch[batch_id] = stratum
        missing_counts[stratum] += grade_count - answered_count
        total_counts[stratum] += grade_count
    complete_strata = {
        stratum
        for stratum, total_count in total_counts.items()
        if 1 - missing_counts[stratum] / total_count >= _MIN_ANSWERED_FRACTION
    }
    complete_ids = {
        label_id for label_id, batch_id in reviews if stratum_by_batch[batch_id] in complete_strata
    }
    return complete_ids, {label_id for label_id, _ in reviews} - complete_ids
