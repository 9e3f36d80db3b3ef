"""Agreement between annotators, and export of labels."""

from collections import defaultdict

from cellqc.core.types import UNUSABLE, Label
from cellqc.metrics.agreement import AnnotatorAgreement, compute_pairwise_agreements
from cellqc.reports.tables import to_csv
from cellqc.services.projects.settings import get_project_recipe, get_segmenter_key
from cellqc.storage.project import Project

_COLUMNS = (
    "file",
    "region",
    "label",
    "origin",
    "suggestion",
    "confidence",
    "author",
    "time",
    "round",
    "check",
    "note",
    "image_id",
    "added",
)


def find_disagreements(annotator_labels: list[Label]) -> dict[int, list[Label]]:
    """Return every annotator's label by sample id, for the samples whose labels differ."""
    labels_by_sample_id = defaultdict(list)
    for label in annotator_labels:
        labels_by_sample_id[label.sample_id].append(label)
    return {
        sample_id: labels
        for sample_id, labels in labels_by_sample_id.items()
        if len({label.name for label in labels}) > 1
    }


def compute_annotator_agreement(annotator_labels: list[Label]) -> list[AnnotatorAgreement]:
    """Return pairwise agreement. Accepted suggestions are excluded, because they are not independent."""
    labels_by_author: dict[str, dict[int, str]] = defaultdict(dict)
    for label in annotator_labels:
        if label.origin == "person":
            labels_by_author[label.author][label.sample_id] = label.class_or_state
    return compute_pairwise_agreements(labels_by_author)


def export_labels_csv(project: Project) -> bytes:
    """Return the labels as CSV. The `label` column holds only unprompted human labels, so it is safe to
    train and score on.
    """
    current_labels, rows = project.labels.get_current(), []
    records_by_id = {image_record.id: image_record for image_record in project.samples.list_images()}
    for sample in project.samples.list_by_segmenter(get_segmenter_key(get_project_recipe(project))):
        row: dict[str, object] = {
            "file": sample.name,
            "region": sample.object_number,
            "image_id": sample.image_id,
        }
        row["added"] = records_by_id[sample.image_id].added
        if label := current_labels.get(sample.id):
            row |= {
                "label" if label.origin == "person" else "suggestion": label.name,
                "origin": UNUSABLE if label.unusable else label.origin,
                "confidence": label.confidence and round(label.confidence, 4),
                "author": label.author,
                "time": label.time,
                "round": label.round_id,
                "check": "yes" if label.blind else None,
                "note": label.note,
            }
        rows.append(row)
    has_objects = any(row["region"] for row in rows)
    return to_csv(rows, [column for column in _COLUMNS if has_objects or column != "region"])
