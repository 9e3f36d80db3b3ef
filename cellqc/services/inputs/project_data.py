"""A project's images and labels, as sources and data sets."""

from collections.abc import Collection as Container
from collections.abc import Sequence
from dataclasses import replace

from cellqc.classification.dataset import Dataset, DatasetRow
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.record_types import WHOLE_FIELD, ImageRecord, Sample
from cellqc.core.types import Label, LabelOrigin
from cellqc.extraction.extractor import ExtractedFeatures
from cellqc.io.source import ImageSource
from cellqc.registration.mosaic import MosaicLayout
from cellqc.registry import Recipe
from cellqc.services.inputs.image_dataset import ImageDataset, build_rows, get_feature_cache
from cellqc.services.inputs.scored_labels import select_scored_labels
from cellqc.services.placement.synchronization import get_image_details
from cellqc.services.projects.settings import get_load_settings, get_segmenter_key
from cellqc.services.specimens.membership import get_indexed_layouts
from cellqc.storage.project import Project

HUMAN_ORIGINS: tuple[LabelOrigin, ...] = ("person", "accepted")


def get_stored_source(
    project: Project, image_record: ImageRecord, segmenter_name: str = WHOLE_FIELD
) -> ImageSource:
    """Return the source of a stored image, with any masks that are stored for `segmenter_name`."""
    return ImageSource(
        image_record.name,
        project.get_file_path(image_record.content_hash),
        image_record.plane,
        project.get_file_path(image_record.nucleus_hash) if image_record.nucleus_hash else None,
        content_hashes=(image_record.content_hash, image_record.nucleus_hash),
        object_masks=project.samples.list_masks(image_record.id, segmenter_name) if segmenter_name else (),
    )


def get_or_create_samples(
    project: Project, image_id: int, segmenter_name: str, extracted: ExtractedFeatures
) -> list[Sample]:
    """Return a sample for each row of `extracted`, storing its masks if they are new."""
    if not extracted.object_masks:
        return project.samples.list_for_image(image_id)
    return project.samples.add_objects(image_id, segmenter_name, extracted.object_masks)


def build_project_dataset(
    project: Project,
    recipe: Recipe,
    progress: ProgressCallback = ignore_progress,
    *,
    origins: Container[LabelOrigin] = HUMAN_ORIGINS,
    keep_unlabeled: bool = False,
    keep_unusable: bool = False,
    grouping_rule: str | None = None,
) -> Dataset:
    """Return a data set whose rows have sample ids. An unlabeled colony or cell inherits the label of its
    field.
    """
    return open_project_dataset(
        project,
        recipe,
        origins=origins,
        keep_unlabeled=keep_unlabeled,
        keep_unusable=keep_unusable,
        grouping_rule=grouping_rule,
    ).build_dataset(recipe, progress)


def open_project_dataset(
    project: Project,
    recipe: Recipe,
    *,
    origins: Container[LabelOrigin] = HUMAN_ORIGINS,
    keep_unlabeled: bool = False,
    keep_unusable: bool = False,
    grouping_rule: str | None = None,
    score_partial_reviews: bool = False,
) -> ImageDataset:
    """Return the project's labeled images, for `recipe` or any other recipe with the same segmenter.

    `origins`, and the origins of the rows, are those that `select_scored_labels` assigns.
    """
    segmenter_name = get_segmenter_key(recipe)
    scored_labels = select_scored_labels(project, score_partial_reviews)
    label_by_sample = {
        sample_id: label for sample_id, label in scored_labels.by_sample.items() if label.origin in origins
    }
    field_label_by_image = {
        sample.image_id: label_by_sample[sample.id] for sample in project.samples.list_by_ids(label_by_sample)
    }
    labeled_image_ids = set(field_label_by_image) | {
        sample.image_id for sample in project.samples.list_by_ids(label_by_sample, segmenter_name)
    }
    image_records = [
        image_record
        for image_record in project.samples.list_images(None if keep_unlabeled else labeled_image_ids)
        if keep_unusable
        or not (image_record.id in field_label_by_image and field_label_by_image[image_record.id].unusable)
    ]
    sources = [get_stored_source(project, image_record, segmenter_name) for image_record in image_records]

    def label_rows(index: int, extracted: ExtractedFeatures) -> list[tuple[DatasetRow, str | None]]:
        image_id = image_records[index].id
        pairs = zip(
            build_rows(index, sources[index], extracted),
            get_or_create_samples(project, image_id, segmenter_name, extracted),
            strict=True,
        )
        # A newly segmented object has no label yet, so it inherits the label of its field.
        return [
            _attach_label(row, sample, label_by_sample.get(sample.id) or field_label_by_image.get(image_id))
            for row, sample in pairs
        ]

    def get_stored_layouts() -> list[MosaicLayout] | None:
        layouts = get_indexed_layouts(project, [image_record.id for image_record in image_records])
        # A project from an earlier release has no membership yet.
        return layouts if sum(len(layout.members) for layout in layouts) == len(sources) else None

    return ImageDataset(
        project.name,
        sources,
        label_rows,
        get_grouping_details(project, image_records),
        get_feature_cache(project.workspace_directory),
        grouping_rule or project.settings.groups,
        get_load_settings(project),
        scored_labels.notes,
        classes=project.classes.list_names(),
        keep_unlabeled=keep_unlabeled,
        get_stored_layouts=get_stored_layouts,
    )


def get_grouping_details(project: Project, image_records: Sequence[ImageRecord]) -> list[dict[str, str]]:
    """Return each image's plate, line, passage and operator, and any group assigned by a table."""
    location_details = get_image_details(project, [image_record.id for image_record in image_records])
    return [
        details | image_record.metadata
        for details, image_record in zip(location_details, image_records, strict=True)
    ]


def _attach_label(row: DatasetRow, sample: Sample, label: Label | None) -> tuple[DatasetRow, str | None]:
    if label is None:
        return replace(row, sample_id=sample.id), None
    return replace(row, sample_id=sample.id, origin=label.effective_origin), label.name
