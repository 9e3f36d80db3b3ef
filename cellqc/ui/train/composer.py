"""Composes a recipe from registry entries, and estimates its cost before training."""

from collections.abc import Mapping

import streamlit as st

from cellqc import registry
from cellqc.evaluation.cost import RecipeCost
from cellqc.extraction.recipes import encode_recipe, list_required_encoders
from cellqc.papers.nanni.recipe_builder import RecipeComposition
from cellqc.registry import Recipe
from cellqc.services.comparison.ensembles import estimate_training_cost
from cellqc.services.projects import Project
from cellqc.services.projects.images import get_label_revision
from cellqc.services.projects.settings import get_project_recipe, update_settings
from cellqc.ui.common.session import get_author, handle_errors

IMAGE_TRANSFORM_TITLES = {
    "o": "Original",
    "wa": "Wavelet bands (4)",
    "wah": "Two levels of wavelet bands (8)",
    "or": "Gradient orientations (3)",
    "ga": "Gabor filters (16)",
    "mrs": "Blurred copies (2)",
    "o+wa+or": "Original, wavelets and orientations at three blurs (24)",
    "comb": "Wavelets, orientations and Gabor at three blurs (69)",
}
MASK_TITLES = {
    "edge": "Edges (2)",
    "saliency": "Salient parts (4)",
    "wavelet": "Wavelet detail (6)",
    "dog": "Difference of Gaussians (2)",
    "all": "Edges, salient parts and wavelet detail (12)",
}


def show_recipe_composer(project: Project) -> Recipe | None:
    """Return the composed recipe, or None if it has no descriptor. It is saved to the project, so it
    survives a reload.
    """
    initial_composition = RecipeComposition.from_recipe(get_project_recipe(project))
    left_column, right_column = st.columns(2)
    with left_column:
        descriptors = _show_multiselect(
            "Descriptors",
            _get_entry_titles("descriptor"),
            initial_composition.descriptors,
            "What is measured in each image.",
        )
        classifier_titles = _get_entry_titles("learner")
        classifier = st.selectbox(
            "Learner",
            classifier_titles,
            list(classifier_titles).index(initial_composition.classifier),
            classifier_titles.__getitem__,
            key="compose-learner",
        )
    with right_column:
        image_transforms = _show_multiselect(
            "Images to describe",
            IMAGE_TRANSFORM_TITLES,
            initial_composition.preprocessings,
            "For texture descriptors. Each image is one more member.",
        )
        masks = _show_multiselect(
            "Masks to count under",
            MASK_TITLES,
            initial_composition.region_methods,
            "For descriptors that count patterns. Each mask is one more member.",
        )
    if not descriptors:
        st.info("Choose at least one descriptor. Until then, Train uses the last complete recipe.")
        return None
    recipe = RecipeComposition(descriptors, image_transforms, masks, classifier).to_recipe()
    if get_project_recipe(project) != get_project_recipe(project, recipe):
        update_settings(project, author=get_author(), recipe=encode_recipe(recipe))
    if not all(encoder.is_installed() for encoder in list_required_encoders(recipe)):
        st.caption("The cost can be measured once the image encoder has been downloaded.")
    else:
        with handle_errors():
            _show_cost(_get_cached_cost(project, recipe))
    return recipe


def _get_entry_titles(kind: registry.Kind) -> dict[str, str]:
    return {name: f"{name}: {entry.title}" for name, entry in registry.get_entries(kind).items()}


def _show_multiselect(
    label: str, titles: Mapping[str, str], default_values: tuple[str, ...], help_text: str
) -> tuple[str, ...]:
    return tuple(
        st.multiselect(
            label,
            titles,
            default_values,
            titles.__getitem__,
            key=f"compose-{label}",
            help=help_text,
            select_all=False,
            wrap=True,
        )
    )


def _get_cached_cost(project: Project, recipe: Recipe) -> RecipeCost:
    cache_key = repr((get_project_recipe(project, recipe), get_label_revision(project)))
    cost_cache = st.session_state.setdefault("compose-costs", {})
    if cache_key not in cost_cache:
        with st.spinner("Measuring the cost on one of your images…"):
            cost_cache[cache_key] = estimate_training_cost(project, recipe)
    return cost_cache[cache_key]


def _show_cost(cost: RecipeCost) -> None:
    members_column, image_time_column, training_time_column, size_column = st.columns(4)
    members_column.metric("Members", f"{cost.member_count:,}", help=f"{cost.feature_count:,} values in all.")
    image_time_column.metric("Each image", _format_duration(cost.seconds_per_field))
    training_time_column.metric(
        "Training, roughly", _format_duration(cost.extraction_seconds + cost.fitting_seconds)
    )
    size_column.metric("Stored vectors", f"{cost.megabytes:,.0f} MB" if cost.megabytes >= 1 else "under 1 MB")
    regions_text = (
        f", in which {cost.regions_per_field:,} regions were found" if cost.regions_per_field > 1 else ""
    )
    st.caption(
        f"Measured just now on one of your images{regions_text}. Several cores, or images described before, make it quicker."
    )


def _format_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds * 1000, 1):.0f} ms"
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:,.0f} min"
