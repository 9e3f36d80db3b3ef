"""Import labels, reconciling them with existing labels of identical images."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from cellqc.core.types import Label
from cellqc.metadata.table_matching import format_list
from cellqc.services.projects.classes import delete_unused_template_classes
from cellqc.services.writes import write_service
from cellqc.storage.project import Project

_ANSWER_RECORD_PREFIX = "folder question"


def import_labels(project: Project, labels: Sequence[tuple[int, str]], author: str) -> tuple[int, list[str]]:
    """Store `labels`, pairs of image id and class name. Return the number of labeled images, and notes.

    The newer label applies to every copy of an image, but never replaces a manual label.
    """
    with project.database.transaction():
        image_records = {
            image_record.id: image_record
            for image_record in project.samples.list_images([image_id for image_id, _ in labels])
        }
        sample_by_image = {
            field_sample.image_id: field_sample.id
            for field_sample in project.samples.list_by_segmenter(image_ids=image_records)
        }
        current_labels = project.labels.get_answers(sample_by_image.values())
        class_id_by_name = {
            class_name: project.classes.get_or_create_id(class_name)
            for class_name in dict.fromkeys(class_name for _, class_name in labels)
        }
        class_name_by_id = project.classes.get_names_by_id()
        labels_by_content: dict[tuple[str, int, str], dict[int, str]] = defaultdict(dict)
        for image_id, class_name in labels:
            image_record = image_records[image_id]
            labels_by_content[image_record.content_hash, image_record.plane, image_record.nucleus_hash][
                image_id
            ] = class_name_by_id[class_id_by_name[class_name]]
        new_labels: dict[int, str] = {}
        relabeled_files, manual_files, conflicting_files, labeled_count = [], [], [], 0
        for label_by_image in labels_by_content.values():
            image_id, class_name = next(iter(label_by_image.items()))
            sample_id, file_name = sample_by_image[image_id], image_records[image_id].name
            current_label = current_labels.get(sample_id)
            if len(set(label_by_image.values())) > 1:
                conflicting_files.append(
                    " = ".join(image_records[copy_id].name for copy_id in label_by_image)
                )
            elif current_label and current_label.name == class_name:
                labeled_count += len(label_by_image)
            elif current_label and _is_manual(project, current_label):
                manual_files.append(file_name)
            else:
                new_labels |= {sample_by_image[copy_id]: class_name for copy_id in label_by_image}
                labeled_count += len(label_by_image)
                relabeled_files += (
                    [f"{file_name} (was {current_label.class_or_state})"] if current_label else []
                )
        project.labels.add(new_labels, author, imported=True)
        deleted_classes = delete_unused_template_classes(project) if new_labels else []
    notes = {
        "Your labels have classes of their own, so the template's were removed": deleted_classes,
        "These images were here with another label, and now have the newer one": relabeled_files,
        "A person has already labelled these images, and those labels stand": manual_files,
        "The same picture came in two classes, so neither label was taken. Label these on the Label page": conflicting_files,
    }
    return labeled_count, [f"{message}: {format_list(files)}." for message, files in notes.items() if files]


def _is_manual(project: Project, label: Label) -> bool:
    """Return whether a person gave `label` after looking at the image."""
    return not (label.is_bulk_accepted or project.labels.is_imported(label))


def get_directory_answer(project: Project, question: dict[str, Any]) -> dict[str, Any] | None:
    """Return the stored outcome of an import's question about its directories, or None if it is
    unanswered.
    """
    return project.records.get_latest_body(_get_answer_kind(question))


def _get_answer_kind(question: dict[str, Any]) -> str:
    return f"{_ANSWER_RECORD_PREFIX} {question['id']}"


def count_manual_labels(project: Project, question: dict[str, Any]) -> int:
    """Return the number of the question's images that keep a manual label, whatever the answer."""
    image_ids = {image_id for alternative in question["readings"] for image_id, _ in alternative}
    sample_ids = [sample.id for sample in project.samples.list_by_segmenter(image_ids=image_ids)]
    return sum(_is_manual(project, label) for label in project.labels.get_answers(sample_ids).values())


@write_service
def answer_directory_question(
    project: Project, question: dict[str, Any], alternative_index: int | None, author: str
) -> None:
    """Apply the alternative labeling at `alternative_index`, or none if it is None. Only the first answer
    counts, until it is undone.
    """
    with project.database.transaction():
        if get_directory_answer(project, question) is not None:
            return
        labels_before = set(project.labels.list_latest_per_author())
        class_ids_before = set(project.classes.get_names_by_id())
        labeled_count, notes = import_labels(
            project, [] if alternative_index is None else question["readings"][alternative_index], author
        )
        labels_after = set(project.labels.list_latest_per_author())
        class_ids_after = set(project.classes.get_names_by_id())
        changes = {
            "added_labels": sorted(label.id for label in labels_after - labels_before),
            "replaced_labels": sorted(label.id for label in labels_before - labels_after),
            "added_classes": sorted(class_ids_after - class_ids_before),
            "deleted_classes": sorted(class_ids_before - class_ids_after),
        }
        project.records.add(
            _get_answer_kind(question),
            author,
            {"labelled": labeled_count, "notes": notes, "changes": changes},
        )


@write_service
def undo_directory_answer(project: Project, question: dict[str, Any], author: str) -> None:
    """Revert the labels and classes that the answer changed, and reopen `question`. Later labels stay."""
    with project.database.transaction():
        if not (changes := (get_directory_answer(project, question) or {}).get("changes")):
            return
        (record,) = project.records.list_by_kind(_get_answer_kind(question))
        added_label_ids = set(changes["added_labels"])
        sample_ids = {
            label.sample_id
            for label in project.labels.list_latest_per_author()
            if label.id in added_label_ids
        }
        # A label is withdrawn under its own author, who is the name of the record.
        project.labels.add(dict.fromkeys(sample_ids), record.name)
        project.labels.restore(
            label
            for label in project.labels.list_by_ids(changes["replaced_labels"])
            if label.sample_id in sample_ids
        )
        used_names = {label.name for label in project.labels.list_latest_per_author()}
        for class_id, name in project.classes.get_names_by_id().items():
            if class_id in changes["added_classes"] and name not in used_names:
                project.labels.delete_class(name)
        project.classes.restore(changes["deleted_classes"])
        project.records.delete(record.id)
