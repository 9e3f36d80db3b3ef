"""A preview of a project's training data: its classes and groups, with examples of each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cellqc.core.record_types import WHOLE_FIELD
from cellqc.extraction.extractor import PROPERTIES_ONLY_RECIPE, iter_extracted_features
from cellqc.services.inputs.image_dataset import (
    METADATA_GROUPING_RULES,
    build_rows,
    get_feature_cache,
    group_fields,
)
from cellqc.services.inputs.overlaps import find_overlapping_rows
from cellqc.services.inputs.project_data import get_grouping_details, get_stored_source
from cellqc.services.projects.settings import get_load_settings, get_project_recipe, get_segmenter_key
from cellqc.services.training.card import has_merged_classes
from cellqc.storage.project import Project

# Above this many images, pixels are compared only when training starts, so that the page loads quickly.
MAX_COMPARED_IMAGES = 500
_EXAMPLES_PER_CLASS, _MAX_EXAMPLE_GROUPS, _EXAMPLES_PER_GROUP = 10, 6, 4


@dataclass(frozen=True)
class TrainingPreview:
    """Each set of examples maps sample ids to names."""

    # The number of human labels per class, in the project's class order.
    label_counts: dict[str, int]
    class_examples: dict[str, dict[int, str]]
    grouping_summary: str
    # A few groups of several images, each with its size.
    group_examples: list[tuple[int, dict[int, str]]]


def build_training_preview(project: Project) -> TrainingPreview:
    labels = {
        sample_id: label.name for sample_id, label in project.labels.get_human_labels().items() if label.name
    }
    segmenter_names = {WHOLE_FIELD, get_segmenter_key(get_project_recipe(project))}
    labeled_samples = [
        sample
        for segmenter_name in segmenter_names
        for sample in project.samples.list_by_ids(labels, segmenter_name)
    ]
    label_counts = dict.fromkeys(project.classes.list_names(), 0)
    if not labeled_samples:
        return TrainingPreview(label_counts, {}, "", [])
    samples = (
        pd.DataFrame(labeled_samples).sort_values("id").assign(label=lambda rows: rows["id"].map(labels))
    )
    # A field's label is counted once: through its colonies, where it has any.
    samples = samples[
        (samples["object_number"] > 0) | (samples.groupby("image_id")["object_number"].transform("max") == 0)
    ]
    fields = samples.drop_duplicates("image_id").sort_values("image_id")
    group_ids, grouping_summary = _assign_groups(
        project, fields["image_id"].tolist(), fields["label"].tolist()
    )
    fields = fields.assign(group=group_ids)
    grouped_fields = fields[fields.duplicated("group", keep=False)]
    example_groups = grouped_fields["group"].unique()[
        _select_evenly_spaced(grouped_fields["group"].nunique(), _MAX_EXAMPLE_GROUPS)
    ]
    return TrainingPreview(
        label_counts | samples["label"].value_counts().to_dict(),
        {
            str(name): _select_examples(member_rows, _EXAMPLES_PER_CLASS)
            for name, member_rows in samples.groupby("label")
        },
        grouping_summary,
        [
            (len(member_rows), _select_examples(member_rows, _EXAMPLES_PER_GROUP))
            for _, member_rows in grouped_fields[grouped_fields["group"].isin(example_groups)].groupby(
                "group"
            )
        ],
    )


def get_preview_key(project: Project) -> tuple[object, ...] | None:
    """Return a value that changes whenever `build_training_preview` would, or None if it must not be cached."""
    # Lines and plates can be edited at any time, and no revision number covers them.
    if (settings := project.settings).groups in METADATA_GROUPING_RULES:
        return None
    return (
        project.labels.get_revision(),
        project.classes.list_names(),
        settings,
        project.samples.get_change_token(),
    )


def _select_evenly_spaced(count: int, max_count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, max_count)).astype(int)


def _select_examples(samples: pd.DataFrame, max_count: int) -> dict[int, str]:
    selected_rows = samples.iloc[_select_evenly_spaced(len(samples), max_count)]
    return dict(zip(selected_rows["id"].tolist(), selected_rows["name"].tolist(), strict=True))


def _assign_groups(project: Project, image_ids: list[int], labels: list[str]) -> tuple[np.ndarray, str]:
    image_records, overlapping_pairs, deferral_note = project.samples.list_images(image_ids), [], ""
    fingerprints = [f"{image_record.content_hash} {image_record.plane}" for image_record in image_records]
    if len(image_records) <= MAX_COMPARED_IMAGES:
        load_settings, cache = get_load_settings(project), get_feature_cache(project.workspace_directory)
        extracted_fields = iter_extracted_features(
            [get_stored_source(project, image_record) for image_record in image_records],
            PROPERTIES_ONLY_RECIPE,
            load_settings,
            cache,
        )
        rows = [
            build_rows(index, extracted.source, extracted)[0]
            for index, extracted in enumerate(extracted_fields)
        ]
        fingerprints = [row.properties.fingerprint if row.properties else "" for row in rows]
        overlapping_pairs = find_overlapping_rows(rows, load_settings, cache)
    else:
        deferral_note = " Repeated and overlapping views are joined when training starts."
    details = get_grouping_details(project, image_records)
    grouping = group_fields(
        [image_record.name for image_record in image_records],
        labels,
        fingerprints,
        details,
        project.settings.groups,
        overlapping_pairs,
    )
    return grouping.group_ids, grouping.summary + deferral_note


def has_labels_newer_than_model(project: Project) -> bool:
    """Return whether any label is newer than the newest model, its classes were merged, or there is no model."""
    newest_model = next(iter(project.models.list_all()), None)
    latest_labels = project.labels.list_by_ids([project.labels.get_revision()])
    return (
        newest_model is None
        or has_merged_classes(project, newest_model)
        or any(label.time > newest_model.created for label in latest_labels)
    )
