"""The starter model's suggestions, for a project that cannot train a model of its own yet."""

from dataclasses import dataclass
from itertools import chain

from cellqc.classification.dataset import Dataset
from cellqc.classification.starter import is_single_colony, select_textures
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.extraction.cell_maps import load_cell_maps
from cellqc.features.normalization import computes_field_tokens
from cellqc.features.specimen import MAX_FIELD_COUNT, measure_specimen
from cellqc.registry import Recipe
from cellqc.services.inputs.image_dataset import get_feature_cache
from cellqc.services.projects.classes import get_bad_classes
from cellqc.services.projects.templates import get_template
from cellqc.services.segmenters.anomaly_reference import get_healthy_class
from cellqc.services.specimens.membership import get_indexed_layouts, list_mosaics
from cellqc.storage.project import Project
from cellqc.storage.starter import load_starter_model, load_starter_predictions, save_starter_predictions


@dataclass(frozen=True)
class StarterSuggestion:
    """A suggestion for one specimen. It is never stored as a label or a grade."""

    image_ids: tuple[int, ...]
    class_name: str
    bad_probability: float


@dataclass(frozen=True)
class StarterSuggestions:
    # In queue order, which alternates between the most probably bad and the most probably good specimen.
    specimens: tuple[StarterSuggestion, ...] = ()
    # The sentences on the training data, to show beside the suggestions.
    provenance: str = ""


def get_starter_suggestions(project: Project) -> StarterSuggestions:
    """Return suggestions for the unlabeled specimens that `update_starter_predictions` found in the domain.

    There are none once the project has a model or labels of two classes, or if it lacks a good or a bad class.
    """
    good_class, bad_classes = get_healthy_class(project), get_bad_classes(project)
    labels = project.labels.get_human_labels()
    if (
        not (good_class and bad_classes and _accepts_starter_model(project))
        or good_class in bad_classes
        or len({label.name for label in labels.values() if label.name}) > 1
    ):
        return StarterSuggestions()
    labeled_image_ids = {sample.image_id for sample in project.samples.list_by_ids(labels)}
    mosaic_by_image = {
        image_id: frozenset(layout.members) for layout in list_mosaics(project) for image_id in layout.members
    }
    suggestions = [
        StarterSuggestion(
            tuple(sorted(image_ids)), bad_classes[-1] if probability > 0.5 else good_class, probability
        )
        for image_ids, probability in load_starter_predictions(project).items()
        # A prediction is outdated once a field has been attached or detached.
        if mosaic_by_image.get(min(image_ids), {min(image_ids)}) == image_ids
        and labeled_image_ids.isdisjoint(image_ids)
    ]
    if not suggestions:
        return StarterSuggestions()
    suggestions.sort(key=lambda suggestion: -suggestion.bad_probability)
    alternating = tuple(chain.from_iterable(zip(suggestions, reversed(suggestions), strict=True)))
    return StarterSuggestions(alternating[: len(suggestions)], describe_starter_model())


def describe_starter_model() -> str:
    return (
        f"These suggestions come from a starter model, which was trained on {load_starter_model().training_data}. "
        "It has not been tested on your cultures, and it grades nothing by itself."
    )


def update_starter_predictions(
    project: Project, recipe: Recipe, dataset: Dataset, progress: ProgressCallback = ignore_progress
) -> None:
    """Predict and store. `dataset` has the features of `recipe` for all the project's images."""
    is_accepted = _accepts_starter_model(project)
    save_starter_predictions(
        project, _predict_specimens(project, recipe, dataset, progress) if is_accepted else {}
    )


def _accepts_starter_model(project: Project) -> bool:
    return (
        get_template(project.settings.template or "own").accepts_starter_model
        and not project.models.list_all()
    )


def _predict_specimens(
    project: Project, recipe: Recipe, dataset: Dataset, progress: ProgressCallback
) -> dict[frozenset[int], float]:
    # Only fields that `recipe` has already encoded are segmented, so the encoder does not run again.
    is_eligible = [
        row.properties is not None
        and not row.properties.is_synthetic
        and computes_field_tokens(recipe, row.properties.shape)
        for row in dataset.rows
    ]
    if (textures := select_textures(dataset.features)) is None or not any(is_eligible):
        return {}
    model, cache = load_starter_model(), get_feature_cache(project.workspace_directory)
    image_by_sample = {
        sample.id: sample.image_id
        for sample in project.samples.list_by_ids(row.sample_id for row in dataset.rows if row.sample_id)
    }
    image_ids = [image_by_sample[row.sample_id or 0] for row in dataset.rows]
    layouts = [
        layout
        for layout in get_indexed_layouts(project, image_ids)
        if len(layout.distinct_members) <= MAX_FIELD_COUNT
        and all(is_eligible[member] for member in layout.members)
        and model.domain.contains(textures[list(layout.distinct_members)])
    ]
    sources = {
        member: source
        for layout in layouts
        for member in layout.distinct_members
        if (source := dataset.rows[member].source)
    }
    cell_maps = load_cell_maps(list(sources.values()), recipe, dataset.load_settings, cache, progress)
    cell_map_by_member = dict(zip(sources, cell_maps, strict=True))
    return {
        frozenset(image_ids[member] for member in layout.members): model.predict_bad_probability(specimen)
        for layout in layouts
        if is_single_colony(specimen := measure_specimen(layout, cell_map_by_member))
    }
