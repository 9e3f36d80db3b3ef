"""One user's labeling queue and undo stack. They are stored in the project, so they survive a page reload."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from cellqc.core.types import UNUSABLE, Label, LabelOrigin
from cellqc.services.labeling.round_history import accept_machine_labels, get_next_round_number
from cellqc.services.writes import write_service
from cellqc.storage.project import Project

if TYPE_CHECKING:
    from cellqc.services.labeling.pool import SamplePool

QUEUE_VIEW, REVIEW_VIEW = "queue", "review"
_RECORD_KIND = "labelling desk"
_MAX_UNDO_STEPS = 50


@dataclass
class LabelingState:
    # Each entry has a `sample`, a selection `reason` and, once there is a classifier, a `suggestion` and
    # `confidence`. The entry of a mosaic lists the samples of all its `fields`.
    queue: list[dict[str, Any]] = field(default_factory=list)
    # Samples of the queue that were labelled or skipped.
    answered_ids: list[int] = field(default_factory=list)
    # Not queued again while other samples remain.
    skipped_ids: list[int] = field(default_factory=list)
    # Each step has its view, description, sample ids and queue entries, and the ids of the labels that it
    # replaced.
    undo_stack: list[dict[str, Any]] = field(default_factory=list)

    @property
    def pending_entries(self) -> list[dict[str, Any]]:
        return [entry for entry in self.queue if entry["sample"] not in self.answered_ids]


@dataclass(frozen=True)
class UndoResult:
    sample_ids: list[int]
    # The reverted operation, such as "marked good" or "skipped".
    description: str


class LabelingSession:
    """The entry point for all interactive labeling. Each `view` undoes only its own steps."""

    def __init__(self, project: Project, author: str, view: str = QUEUE_VIEW) -> None:
        self.project, self.author, self.view = project, author, view

    def load_state(self) -> LabelingState:
        record_id = self._get_record_ids_by_author().get(self.author)
        return _decode_state(self.project.records.get_body(record_id)) if record_id else LabelingState()

    def needs_queue(self, pool: "SamplePool") -> bool:
        """Return whether the queue is empty or holds a sample or mosaic that is no longer in `pool`."""
        queue = self.load_state().queue
        return not queue or any(
            entry["sample"] not in pool.row_by_sample_id
            or _get_field_ids(entry) != list(pool.get_field_ids(entry["sample"]))
            for entry in queue
        )

    @write_service
    def build_queue(self, pool: "SamplePool") -> LabelingState:
        """Replace the queue. Users get disjoint samples, except for the checks, which measure their
        agreement.
        """
        # Deferred, so that reviewing a batch does not wait for scikit-learn to import.
        from cellqc.estimators.active_learning import compute_margin_uncertainty, select_query_batch
        from cellqc.evaluation.labeling_round import SemiSupervisedMethod
        from cellqc.services.labeling.pool_labels import PoolLabels
        from cellqc.services.labeling.starter_queue import get_starter_classes, prioritize_queries

        pool_labels = PoolLabels.load(self.project, pool)
        training_result = (
            pool_labels.train_classifier(SemiSupervisedMethod()) if pool_labels.is_trainable else None
        )
        starter_classes = {} if training_result else get_starter_classes(self.project, pool)
        with self._edit_state() as state:
            other_states = [
                LabelingSession(self.project, author).load_state()
                for author in self._get_record_ids_by_author()
                if author != self.author
            ]
            claimed_rows = _get_pool_rows(
                pool,
                [entry["sample"] for other_state in other_states for entry in other_state.pending_entries],
            )
            skipped_rows = _get_pool_rows(pool, state.skipped_ids)
            available_rows = np.setdiff1d(pool_labels.unlabeled_rows, np.r_[claimed_rows, skipped_rows])
            completed_rows = pool_labels.get_rows(
                [
                    label
                    for label in pool_labels.annotator_labels
                    if label.unusable or (label.blind and label.author == self.author)
                ]
            )
            labeled_rows = pool_labels.get_rows(list(pool_labels.human_labels.values()))
            excluded_check_rows = np.r_[completed_rows, skipped_rows]
            if not len(available_rows):
                available_rows, excluded_check_rows = pool_labels.unlabeled_rows, labeled_rows
            selections = select_query_batch(
                pool.embedding,
                np.r_[labeled_rows, claimed_rows],
                available_rows,
                pool.check_rows[~np.isin(pool.check_rows, excluded_check_rows)],
                compute_margin_uncertainty(training_result.probabilities) if training_result else None,
            )
            selections = prioritize_queries(selections, starter_classes, available_rows)
            state.queue = [
                {"sample": int(pool.sample_ids[selection.row]), "reason": selection.reason}
                for selection in selections
            ]
            state.answered_ids = []
            for selection, entry in zip(selections, state.queue, strict=True):
                if entry["sample"] in pool.mosaics:
                    entry["fields"] = list(pool.mosaics[entry["sample"]])
                if selection.row in starter_classes and selection.reason != "check":
                    entry["suggestion"] = starter_classes[selection.row]
                if training_result and selection.reason != "check":
                    probabilities = training_result.probabilities[selection.row]
                    entry["suggestion"] = pool_labels.classes[
                        training_result.estimator.classes_[probabilities.argmax()]
                    ]
                    entry["confidence"] = float(probabilities.max())
        return state

    @write_service
    def label_samples(
        self,
        class_names: Mapping[int, str | None],
        shown_suggestions: Mapping[int, str] | None = None,
        *,
        spot_check_ids: Collection[int] = (),
        note: str = "",
    ) -> None:
        """Store `class_names` by sample id, with None for unusable.

        A label that matches `shown_suggestions` has the origin "accepted". `spot_check_ids` are randomly
        selected samples, which count as checks outside the queue view.
        """
        classes, shown_suggestions = self.project.classes, shown_suggestions or {}
        distinct_names = {class_name or UNUSABLE for class_name in class_names.values()}
        with self._record_undo_step(
            list(class_names), f"marked {distinct_names.pop()}" if len(distinct_names) == 1 else "labelled"
        ) as state:
            check_entries = [entry for entry in state.pending_entries if entry["reason"] == "check"]
            check_ids = {sample_id for entry in check_entries for sample_id in _get_field_ids(entry)}
            check_ids = check_ids if self.view == QUEUE_VIEW else set(spot_check_ids)
            is_queued = self.view == QUEUE_VIEW and any(
                entry["sample"] in class_names for entry in state.queue
            )
            current_labels = self.project.labels.get_answers(class_names)
            author_labels = {
                label.sample_id: label for label in self._get_current_labels(list(class_names), False)
            }
            round_number = None if self.view == REVIEW_VIEW else get_next_round_number(self.project)
            labels_by_attributes: dict[tuple[LabelOrigin, bool, bool, int | None], dict[int, str | None]] = {}
            for sample_id, class_name in class_names.items():
                class_id, previous_label = (
                    class_name and classes.find_id(class_name),
                    current_labels.get(sample_id),
                )
                matches_suggestion = (
                    bool(class_id)
                    and sample_id in shown_suggestions
                    and classes.find_id(shown_suggestions[sample_id]) == class_id
                )
                # Repeating an unprompted label must not exclude it from scoring.
                is_repeated = (
                    previous_label
                    and previous_label.origin == "person"
                    and previous_label.name == classes.resolve_name(class_id or None)
                )
                origin: LabelOrigin = "accepted" if matches_suggestion and not is_repeated else "person"
                was_check = sample_id in author_labels and author_labels[sample_id].blind
                is_blind = was_check or sample_id in check_ids and sample_id not in shown_suggestions
                attributes = (
                    origin,
                    class_name is None,
                    is_blind,
                    author_labels[sample_id].round_id if was_check else round_number,
                )
                labels_by_attributes.setdefault(attributes, {})[sample_id] = class_name
            for (origin, is_unusable, is_blind, label_round), grouped_labels in labels_by_attributes.items():
                self.project.labels.add(
                    grouped_labels,
                    self.author,
                    origin,
                    unusable=is_unusable,
                    round_id=label_round,
                    blind=is_blind,
                    note=note,
                    queued=is_queued,
                )

    @write_service
    def skip_samples(self, sample_ids: Sequence[int]) -> None:
        with self._record_undo_step(sample_ids, "skipped") as state:
            state.skipped_ids = sorted({*state.skipped_ids, *sample_ids})

    @write_service
    def accept_machine_labels(self, labels: Sequence[Label]) -> None:
        """Accept machine labels in bulk, uninspected, as one undo step."""
        with self._record_undo_step([label.sample_id for label in labels], "accepted"):
            accept_machine_labels(self.project, labels, self.author)

    @write_service
    def reject_machine_labels(self, sample_ids: Sequence[int]) -> None:
        """Remove machine labels. Later rounds skip these samples, but a user may label them."""
        with self._record_undo_step(sample_ids, "rejected", is_machine=True):
            self.project.labels.add(dict.fromkeys(sample_ids), self.author, "machine")

    def can_undo(self) -> bool:
        return bool(self.get_undo_sample_ids())

    def get_undo_sample_ids(self) -> list[int]:
        """Return the first sample of each step in this view, oldest first. It identifies the step to `undo_step`."""
        steps = self.load_state().undo_stack
        return [step["samples"][0] for step in steps if step["view"] == self.view and step["samples"]]

    @write_service
    def undo_step(self, first_sample_id: int | None = None) -> UndoResult | None:
        """Revert this user's last step in this view, and put its images back in the queue.

        With `first_sample_id`, revert the last step that starts with that sample, so that a delayed undo does
        not revert a step that was added since.
        """
        with self._edit_state() as state:
            step_indices = [
                index
                for index, step in enumerate(state.undo_stack)
                if step["view"] == self.view and first_sample_id in (None, *step["samples"][:1])
            ]
            if not step_indices:
                return None
            step, label_repository = state.undo_stack.pop(step_indices[-1]), self.project.labels
            # Later steps on the same samples stay in effect, and undoing one now restores the labels from
            # before this step.
            sample_ids = set(step["samples"])
            replaced_labels = label_repository.list_by_ids(step["replaced"])
            for later_step in state.undo_stack[step_indices[-1] :]:
                if later_step["machines"] == step["machines"] and (
                    shared_ids := sample_ids & set(later_step["samples"])
                ):
                    unshared_labels = [
                        label
                        for label in label_repository.list_by_ids(later_step["replaced"])
                        if label.sample_id not in shared_ids
                    ]
                    later_step["replaced"] = [label.id for label in unshared_labels] + [
                        label.id for label in replaced_labels if label.sample_id in shared_ids
                    ]
                    sample_ids -= shared_ids
            current_labels = self._get_current_labels(list(sample_ids), step["machines"])
            labels_before, labels_after = (
                {label for label in replaced_labels if label.sample_id in sample_ids},
                set(current_labels),
            )
            if not step["machines"]:
                label_repository.add(
                    dict.fromkeys(label.sample_id for label in labels_after - labels_before), self.author
                )
            label_repository.restore(labels_before - labels_after)
            queued_ids = {entry["sample"] for entry in state.queue}
            state.queue[:0] = [entry for entry in step["picks"] if entry["sample"] in sample_ids - queued_ids]
            state.answered_ids = [
                sample_id for sample_id in state.answered_ids if sample_id not in sample_ids
            ]
            state.skipped_ids = [sample_id for sample_id in state.skipped_ids if sample_id not in sample_ids]
        return UndoResult(
            [sample_id for sample_id in step["samples"] if sample_id in sample_ids], step["deed"]
        )

    def _get_current_labels(self, sample_ids: Sequence[int], is_machine: bool) -> list[Label]:
        """Return the machine labels of `sample_ids` if `is_machine`, or else this user's."""
        if is_machine:
            return list(self.project.labels.get_machine_labels(sample_ids).values())
        return [
            label
            for label in self.project.labels.list_latest_per_author(sample_ids)
            if label.author == self.author
        ]

    @contextmanager
    def _record_undo_step(
        self, sample_ids: Sequence[int], description: str, is_machine: bool = False
    ) -> Iterator[LabelingState]:
        with self._edit_state() as state:
            selected_ids = set(sample_ids)
            entries = [entry for entry in state.pending_entries if entry["sample"] in selected_ids]
            replaced_label_ids = [label.id for label in self._get_current_labels(sample_ids, is_machine)]
            step = {
                "samples": list(sample_ids),
                "picks": entries,
                "replaced": replaced_label_ids,
                "machines": is_machine,
            }
            yield state
            state.answered_ids += [entry["sample"] for entry in entries]
            state.undo_stack = [*state.undo_stack, step | {"view": self.view, "deed": description}][
                -_MAX_UNDO_STEPS:
            ]

    @contextmanager
    def _edit_state(self) -> Iterator[LabelingState]:
        with self.project.database.transaction():
            state = self.load_state()
            yield state
            if record_id := self._get_record_ids_by_author().get(self.author):
                self.project.records.update_body(record_id, _encode_state(state))
            else:
                self.project.records.add(_RECORD_KIND, self.author, _encode_state(state))

    def _get_record_ids_by_author(self) -> dict[str, int]:
        return {record.name: record.id for record in self.project.records.list_by_kind(_RECORD_KIND)}


def get_answered_sample_ids(project: Project, sample_ids: Sequence[int]) -> set[int]:
    """Return those of `sample_ids` that a user has labeled or marked unusable."""
    return set(project.labels.get_answers(sample_ids))


def _encode_state(state: LabelingState) -> dict[str, Any]:
    return {
        "queue": state.queue,
        "answered": state.answered_ids,
        "skipped": state.skipped_ids,
        "trail": state.undo_stack,
    }


def _decode_state(body: dict[str, Any]) -> LabelingState:
    return LabelingState(
        queue=body["queue"],
        answered_ids=body["answered"],
        skipped_ids=body["skipped"],
        undo_stack=body["trail"],
    )


def _get_field_ids(queue_entry: dict[str, Any]) -> list[int]:
    return queue_entry.get("fields", [queue_entry["sample"]])


def _get_pool_rows(pool: "SamplePool", sample_ids: Sequence[int]) -> np.ndarray:
    return np.array(
        [pool.row_by_sample_id[sample_id] for sample_id in sample_ids if sample_id in pool.row_by_sample_id],
        dtype=int,
    )
