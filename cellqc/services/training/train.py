"""Train a model from an `ImageDataset`, or from a project's labels."""

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cellqc.classification.anomaly_detectors import can_detect_anomalies, fit_anomaly_detectors
from cellqc.classification.confounders import ImageConfounder, MetadataConfounder, find_metadata_confounders
from cellqc.classification.dataset import Dataset, DatasetRow
from cellqc.classification.model import Model
from cellqc.classification.specimen_training import add_specimen_model
from cellqc.classification.training import train_model
from cellqc.core.cache import DiskCache
from cellqc.core.errors import InsufficientLabelsError, InvalidParameterError
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.record_types import ModelRecord
from cellqc.core.types import MACHINE_AUTHOR, LabelOrigin
from cellqc.encoders.field_tokens import FieldTokens
from cellqc.extraction.extractor import CachedImage, ExtractedFeatures, iter_extracted_features
from cellqc.extraction.recipes import validate_recipe_limits
from cellqc.features.normalization import compute_rescaling_settings, uses_field_tokens
from cellqc.io.acquisition_time import read_acquisition_time
from cellqc.io.source import LoadSettings
from cellqc.metadata.times import find_date
from cellqc.metadata.well_locations import parse_locations
from cellqc.metrics.thresholds import Aims
from cellqc.registration.mosaic import MosaicLayout
from cellqc.registry import Recipe
from cellqc.registry.types import TrainingScale
from cellqc.services.inputs.image_dataset import ImageDataset
from cellqc.services.inputs.previews import render_thumbnails
from cellqc.services.inputs.project_data import HUMAN_ORIGINS, open_project_dataset
from cellqc.services.inputs.specimens import LayoutProvider, find_specimens
from cellqc.services.projects.settings import get_project_recipe, get_project_targets
from cellqc.services.specimens.membership import get_indexed_layouts
from cellqc.services.specimens.update import update_specimens
from cellqc.services.training.card import rename_target_classes
from cellqc.services.training.field_checks import add_color_shifts, estimate_input_failure_rate
from cellqc.services.training.models import activate_model, open_model, store_model
from cellqc.services.writes import write_service
from cellqc.storage.project import Project

if TYPE_CHECKING:
    from cellqc.anomaly.detector import AnomalyDetector

MAX_THUMBNAIL_COUNT = 3000
_THUMBNAIL_SIDE_PX = 160


def train_on_images(
    image_dataset: ImageDataset,
    recipe: Recipe,
    *,
    seed: int = 0,
    fold_count: int = 5,
    targets: Aims | None = None,
    confounders_allowed: bool = False,
    check_sample_ids: Container[int] = (),
    get_layouts: LayoutProvider | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Model:
    """Train a model. `check_sample_ids` are the randomly drawn samples. Unlabeled samples form the
    unlabeled pool.

    `get_layouts` overrides the specimen membership that is inferred from the pixels.
    """
    validate_recipe_limits(recipe)
    if targets and targets.feared and len(set(targets.feared) & set(image_dataset.classes)) < 2:
        raise InvalidParameterError(
            f"The critical error (feared) must name two of the classes: {', '.join(image_dataset.classes)}."
        )
    recipe, dataset = _build_dataset_at_common_scale(
        image_dataset, replace(recipe, scale=None, detects_anomalies=False), progress
    )
    dataset = replace(
        dataset,
        rows=[replace(row, is_random_check=row.sample_id in check_sample_ids) for row in dataset.rows],
    )
    dataset, specimen_dataset = find_specimens(dataset, recipe, image_dataset.cache, progress, get_layouts)
    labeled_dataset = dataset.select_rows(dataset.is_labeled)
    _reject_mixed_real_and_synthetic(labeled_dataset)
    if dataset.columns:
        recipe = replace(recipe, descriptors=(), regions=None)
    if not specimen_dataset:
        dataset = add_color_shifts(dataset, recipe, image_dataset.cache, progress)
    model = train_model(dataset, recipe, seed=seed, fold_count=fold_count, targets=targets, progress=progress)
    if specimen_dataset:
        model = add_specimen_model(model, dataset, specimen_dataset, progress)
    anomaly_detectors = _train_anomaly_detectors(labeled_dataset, model, image_dataset.cache, progress)
    model = replace(
        model,
        recipe=replace(recipe, detects_anomalies=bool(anomaly_detectors)),
        card=replace(
            model.card, metadata_confounders=_detect_metadata_confounders(labeled_dataset, image_dataset)
        ),
        thumbnails=_render_example_thumbnails(
            labeled_dataset, image_dataset.cache, model.card.image_confounders
        ),
        anomaly_detectors=anomaly_detectors,
        confounders_allowed=confounders_allowed,
    )
    if specimen_dataset:
        return model
    failure_rate = estimate_input_failure_rate(model, labeled_dataset, image_dataset.cache, progress)
    return replace(model, card=replace(model.card, input_failure_rate=failure_rate))


def _build_dataset_at_common_scale(
    image_dataset: ImageDataset, recipe: Recipe, progress: ProgressCallback
) -> tuple[Recipe, Dataset]:
    """Return `recipe` with the labeled images' median scale, if most have a pixel size, and the data at
    that scale.
    """
    dataset = image_dataset.build_dataset(recipe, progress)
    labeled_properties = [
        row.properties for row, is_labeled in zip(dataset.rows, dataset.is_labeled, strict=True) if is_labeled
    ]
    scales = [
        TrainingScale(properties.pixel_size_um, properties.shape)
        for properties in labeled_properties
        if properties and properties.pixel_size_um
    ]
    if 2 * len(scales) <= len(labeled_properties):
        return recipe, dataset
    scales.sort(key=lambda scale: (scale.pixel_size_um, math.prod(scale.shape)))
    recipe = replace(recipe, scale=scales[len(scales) // 2])
    if any(
        compute_rescaling_settings(recipe, row.properties.shape, row.properties.pixel_size_um)
        for row in dataset.rows
        if row.properties
    ):
        dataset = image_dataset.build_dataset(recipe, progress)
    return recipe, dataset


def _train_anomaly_detectors(
    dataset: Dataset, model: Model, cache: DiskCache, progress: ProgressCallback
) -> dict[int, "AnomalyDetector"]:
    recipe = model.recipe
    if not (uses_field_tokens(recipe) and can_detect_anomalies(dataset)):
        return {}

    def iter_patch_tokens(row_indices: Sequence[int]) -> Iterator[FieldTokens]:
        sources = [source for row_index in row_indices if (source := dataset.rows[row_index].source)]
        extracted_fields = iter_extracted_features(
            sources, replace(recipe, detects_anomalies=True), dataset.load_settings, cache, progress
        )
        return (extracted.patches for extracted in extracted_fields if extracted.patches)

    return fit_anomaly_detectors(dataset, iter_patch_tokens, model.fields_per_specimen)


def _detect_metadata_confounders(dataset: Dataset, image_dataset: ImageDataset) -> list[MetadataConfounder]:
    """Return the classes that are confounded with a date or plate, among the human-labeled fields."""
    row_by_field = {
        row.index: row_index for row_index, row in enumerate(dataset.rows) if row.origin != "machine"
    }
    names = [dataset.rows[row_index].name for row_index in row_by_field.values()]
    details = [
        image_dataset.details[field_index] if image_dataset.details else {} for field_index in row_by_field
    ]
    locations = parse_locations(names, details)
    metadata = {
        "date": [
            _get_acquisition_date(dataset.rows[row_index], field_details, dataset.load_settings)
            for row_index, field_details in zip(row_by_field.values(), details, strict=True)
        ],
        "plate": [
            location.plate if location.well or "plate" in location.plate.lower() else ""
            for location in locations
        ],
    }
    return find_metadata_confounders(
        [dataset.classes[dataset.labels[row_index]] for row_index in row_by_field.values()], metadata
    )


def _get_acquisition_date(row: DatasetRow, details: dict[str, str], load_settings: LoadSettings) -> str:
    """Return the date from the table, the file name or the file's metadata, in that order of precedence,
    or "".
    """
    parsed_time = find_date(details.get("time", "")) or find_date(row.name)
    timestamp = (
        parsed_time.timestamp
        if parsed_time
        else row.source and read_acquisition_time(row.source, load_settings)
    )
    return f"{timestamp:%Y-%m-%d}" if timestamp else ""


def _reject_mixed_real_and_synthetic(dataset: Dataset) -> None:
    example_by_is_synthetic = {
        row.properties.is_synthetic: row.name for row in dataset.rows if row.properties
    }
    if len(example_by_is_synthetic) == 2:
        raise InvalidParameterError(
            f"Some labelled images are real, such as {example_by_is_synthetic[False]}, and some are synthetic, such as "
            f"{example_by_is_synthetic[True]}. A model that has seen synthetic images never grades real ones. Start a project "
            "for your own images, or mark the images that do not belong as unusable."
        )


def _render_example_thumbnails(
    dataset: Dataset, cache: DiskCache, confounders: Sequence[ImageConfounder]
) -> dict[int, bytes]:
    """Return JPEGs by row index, for evenly spaced human-labeled rows and for the examples of
    `confounders`.
    """
    human_labeled_rows = [
        row_index for row_index, row in enumerate(dataset.rows) if row.source and row.origin != "machine"
    ]
    rows_by_field: dict[int, list[int]] = {}
    sampled_indices = np.linspace(
        0, len(human_labeled_rows) - 1, min(len(human_labeled_rows), MAX_THUMBNAIL_COUNT)
    ).astype(int)
    confounder_rows = {row for confounder in confounders for rows in confounder.example_rows for row in rows}
    for row_index in sorted({human_labeled_rows[index] for index in sampled_indices} | confounder_rows):
        rows_by_field.setdefault(dataset.rows[row_index].index, []).append(row_index)

    def render_field_thumbnails(row_indices: list[int]) -> dict[int, bytes]:
        rows = [dataset.rows[row_index] for row_index in row_indices]
        assert rows[0].source
        cached_image = CachedImage(rows[0].source, dataset.load_settings, cache)
        return dict(
            zip(
                row_indices,
                render_thumbnails(cached_image, [row.mask_bytes for row in rows], _THUMBNAIL_SIDE_PX),
                strict=True,
            )
        )

    return {
        row: jpeg
        for field_thumbnails in map(render_field_thumbnails, rows_by_field.values())
        for row, jpeg in field_thumbnails.items()
    }


def _merge_classes(
    project: Project, image_dataset: ImageDataset, targets: Aims, merged_by_class: Mapping[str, str]
) -> tuple[ImageDataset, Aims]:
    """The critical error is dropped unless its classes stay distinct, and both have labels."""

    def label_rows(index: int, extracted: ExtractedFeatures) -> list[tuple[DatasetRow, str | None]]:
        return [
            (row, label and merged_by_class[label])
            for row, label in image_dataset.label_rows(index, extracted)
        ]

    labeled_names = {label.name for label in project.labels.get_human_labels().values()}
    classes = list(dict.fromkeys(merged for name, merged in merged_by_class.items() if name in labeled_names))
    targets = rename_target_classes(targets, merged_by_class)
    if len(set(targets.feared or ()) & set(classes)) < 2:
        targets = replace(targets, feared=None)
    return replace(image_dataset, label_rows=label_rows, classes=classes), targets


def train_on_project(
    project: Project,
    recipe: Recipe,
    progress: ProgressCallback = ignore_progress,
    *,
    seed: int = 0,
    fold_count: int = 5,
    with_machine_labels: bool = False,
    merged_by_class: Mapping[str, str] | None = None,
) -> Model:
    """Train on the project's labels. `merged_by_class` maps each of its classes to a class of the model."""
    origins: tuple[LabelOrigin, ...] = (*HUMAN_ORIGINS, "machine") if with_machine_labels else HUMAN_ORIGINS
    # Active learning queries the hard images, so the unlabeled ones are needed to represent future inputs.
    queried_labels = [label for label in project.labels.list_latest_per_author() if label.round_id]

    def get_stored_layouts(rows: Sequence[DatasetRow]) -> list[MosaicLayout]:
        # A project from an earlier release has no membership yet.
        update_specimens(project, MACHINE_AUTHOR, progress)
        image_ids = {sample.id: sample.image_id for sample in project.samples.list_by_segmenter()}
        return get_indexed_layouts(project, [image_ids.get(row.sample_id or 0) for row in rows])

    def train(score_partial_reviews: bool) -> Model:
        image_dataset = open_project_dataset(
            project,
            recipe,
            origins=origins,
            keep_unlabeled=bool(queried_labels),
            score_partial_reviews=score_partial_reviews,
        )
        targets = get_project_targets(project)
        if merged_by_class:
            image_dataset, targets = _merge_classes(project, image_dataset, targets, merged_by_class)
        return train_on_images(
            image_dataset,
            recipe,
            seed=seed,
            fold_count=fold_count,
            targets=targets,
            check_sample_ids={label.sample_id for label in queried_labels if label.blind},
            get_layouts=get_stored_layouts,
            progress=progress,
        )

    try:
        return train(score_partial_reviews=False)
    except InsufficientLabelsError:
        # Reviews may be the only labels of some class.
        return train(score_partial_reviews=True)


@write_service
def train_project(
    project: Project,
    progress: ProgressCallback = ignore_progress,
    *,
    author: str,
    name: str = "",
    recipe: str | dict[str, Any] | None = None,
    seed: int = 0,
    with_machine_labels: bool = False,
) -> dict[str, Any]:
    """Train a model on the project's labels, and store it in the project."""
    model = train_on_project(
        project,
        get_project_recipe(project, recipe),
        progress,
        seed=seed,
        with_machine_labels=with_machine_labels,
    )
    progress("Saving the model", 0, 1)
    name = name.strip() or f"Model {len(project.models.list_all()) + 1}"
    return {"model": store_model(project, model, name, author).id}


@write_service
def allow_confounders(project: Project, saved_model: ModelRecord, author: str) -> None:
    """Activate a copy of the model that grades automatically despite its confounders.

    Earlier results still refer to the original model.
    """
    name = f"{saved_model.name} (confirmed)"
    # Repeated confirmations reuse the same copy.
    if confirmed_copies := [
        candidate
        for candidate in project.models.list_all()
        if candidate.name == name and candidate.id > saved_model.id
    ]:
        activate_model(project, confirmed_copies[0].id, author)
    else:
        model = replace(open_model(project, saved_model), confounders_allowed=True)
        store_model(project, model, name, author, True, project.models.get_class_ids(saved_model.id))
