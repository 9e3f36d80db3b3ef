"""The Train page's form: the labeled images, the training settings and the Train button."""

from typing import Any, Literal

import streamlit as st

from cellqc import registry
from cellqc.core.job_types import Job
from cellqc.extraction.recipes import encode_recipe, resolve_recipe
from cellqc.services.inputs.image_dataset import METADATA_GROUPING_RULES
from cellqc.services.inputs.imported_labels import get_directory_answer
from cellqc.services.inputs.pending_imports import get_pending_imports
from cellqc.services.jobs import get_latest_job, start_job
from cellqc.services.projects import Project
from cellqc.services.projects.settings import (
    get_load_settings,
    get_project_recipe,
    get_settings,
    update_settings,
)
from cellqc.services.projects.templates import get_template
from cellqc.services.training.models import list_models
from cellqc.services.training.preview import has_labels_newer_than_model
from cellqc.ui.common.inputs import show_import_form
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown
from cellqc.ui.common.weights import show_weights_notice
from cellqc.ui.train.composer import show_recipe_composer
from cellqc.ui.train.preview import get_cached_preview, show_training_preview

_CUSTOM_PATTERN, _COMPOSED = "pattern", "composed"
_GROUPING_RULE_TITLES = {
    "auto": "Find them from names and pixels",
    "none": "Only duplicates and overlapping views",
}
_GROUPING_RULE_TITLES |= {
    rule: f"Hold out each {'cell line' if rule == 'line' else rule}" for rule in METADATA_GROUPING_RULES
}
_GROUPING_RULE_TITLES[_CUSTOM_PATTERN] = "By a pattern of my own"
_Z_STACK_MODE_TITLES = {
    "sharpest": "Its sharpest plane",
    "max": "A maximum projection",
    "mean": "A mean projection",
    "each": "An image for each slice",
}


def show_training_form(project: Project) -> None:
    """Show a preview of the labeled images, the form that adds more, and the Train button."""
    preview = None
    with handle_errors():
        preview = get_cached_preview(project)
    if preview and not any(preview.label_counts.values()):
        st.subheader("Bring labelled images", anchor=False)
        _show_labeled_import(project)
        st.page_link("pages/label.py", label="No labels yet? Label your own images", icon=":material/sell:")
        return
    button_container, import_job = st.container(), get_latest_job(project, "import")
    with st.expander("Add labelled images", expanded=_needs_attention(project, import_job)):
        _show_labeled_import(project)
    preview_container = st.container()
    recipe: str | dict[str, Any] | None = None
    if (
        expander := st.expander("Change the groups or the method", key="training-choices", on_change="rerun")
    ).open:
        with expander, handle_errors():
            recipe = _show_training_settings(project)
    with button_container:
        _show_train_button(
            project, recipe, is_ready=preview is not None and not (import_job and import_job.active)
        )
    if preview:
        with preview_container, handle_errors():
            show_training_preview(project, preview)


def _needs_attention(project: Project, import_job: Job | None) -> bool:
    """Return whether an import is pending or unfinished, or has messages, so that its expander should be
    open.
    """
    if get_pending_imports(project):
        return True
    if import_job is None or import_job.dismissed:
        return False
    if import_job.state != "done":
        return True
    if (question := import_job.result.get("question")) and get_directory_answer(project, question) is None:
        return True
    return bool(
        import_job.result["notes"] or import_job.result["problems"] or question
    ) and has_labels_newer_than_model(project)


def _show_labeled_import(project: Project) -> None:
    st.caption(
        "Put each class's images in a folder named after it, end the names with the class (colony7\\_good.png), "
        "or add a CSV or Excel table of labels."
    )
    show_import_form(project)


def _show_train_button(project: Project, recipe: str | dict[str, Any] | None, is_ready: bool) -> None:
    job, model_count = get_latest_job(project, "train"), len(list_models(project))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(
            "Train again on these" if model_count else "Train on these", anchor=False, width="content"
        )
        name = st.text_input(
            "Model name",
            placeholder=f"Name: Model {model_count + 1}",
            max_chars=100,
            width=240,
            label_visibility="collapsed",
        )
        # The key changes with each model, so that a late second click does not train another.
        button_type: Literal["primary", "secondary"] = (
            "primary" if has_labels_newer_than_model(project) else "secondary"
        )
        if st.button(
            "Train",
            f"train-{model_count}",
            type=button_type,
            disabled=not is_ready or bool(job and job.active),
        ):
            start_job(project, "train", author=get_author(), name=name, recipe=recipe)
            st.rerun()
    show_weights_notice(project, show_job(project, "train"))


def _show_training_settings(project: Project) -> dict[str, Any] | None:
    """Show the training settings and save changes to the project. Return the composed recipe, if there is
    one.
    """
    settings = get_settings(project)
    left_column, middle_column, right_column = st.columns(3)
    saved_rule = settings.groups
    selected_rule = left_column.selectbox(
        "Images that belong together",
        _GROUPING_RULE_TITLES,
        list(_GROUPING_RULE_TITLES).index(
            saved_rule if saved_rule in _GROUPING_RULE_TITLES else _CUSTOM_PATTERN
        ),
        _GROUPING_RULE_TITLES.__getitem__,
    )
    if selected_rule == _CUSTOM_PATTERN:
        help_text = r"Images whose names give the same match share a group. `^(\d+)` is the leading number."
        selected_rule = (
            left_column.text_input(
                "Regular expression",
                "" if saved_rule in _GROUPING_RULE_TITLES else saved_rule,
                help=help_text,
            )
            or saved_rule
        )
    segmenter_titles = {"": "Whole fields"} | {
        name: entry.title for name, entry in registry.get_entries("finder").items()
    }
    regions = settings.object_segmenter or ""
    if recipe_segmenter := resolve_recipe(settings.recipe).regions:
        middle_column.selectbox(
            "What is graded",
            [segmenter_titles[recipe_segmenter.name]],
            disabled=True,
            help="This recipe decides it.",
        )
    else:
        regions = middle_column.selectbox(
            "What is graded",
            segmenter_titles,
            list(segmenter_titles).index(regions),
            segmenter_titles.__getitem__,
        )
    recommended_name = get_template(settings.template or "own").recipe
    registered_titles = {name: f"{name}: {recipe.title}" for name, recipe in registry.get_recipes().items()}
    recipe_titles = {recommended_name: "", **registered_titles, _COMPOSED: "Compose my own"} | {
        recommended_name: f"{registered_titles[recommended_name]} (recommended)"
    }
    current_name = get_project_recipe(project).name
    selected_name = right_column.selectbox(
        "Recipe",
        recipe_titles,
        list(recipe_titles).index(current_name if current_name in recipe_titles else _COMPOSED),
        recipe_titles.__getitem__,
    )
    load_settings = get_load_settings(project)
    saved_depth = load_settings.depth
    if load_settings.nucleus and load_settings.protein:
        right_column.caption(
            escape_markdown(
                f"Nucleus: {load_settings.nucleus}. Protein: {load_settings.protein}. Labels rest on this, so to choose other channels, start a new project."
            )
        )
    if (
        selected_depth := middle_column.selectbox(
            "A depth stack becomes",
            _Z_STACK_MODE_TITLES,
            list(_Z_STACK_MODE_TITLES).index(saved_depth),
            _Z_STACK_MODE_TITLES.__getitem__,
        )
    ) != saved_depth:
        update_settings(project, author=get_author(), depth=selected_depth)
        st.rerun()
    bit_depth = left_column.number_input(
        "Camera bit depth",
        8,
        16,
        load_settings.bit_depth,
        placeholder="Read from each file",
        help="Give it if your 16-bit files do not say how many bits the camera has.",
    )
    if bit_depth != load_settings.bit_depth:
        update_settings(project, author=get_author(), bit_depth=bit_depth)
        st.rerun()
    changes: dict[str, Any] = {"groups": selected_rule, "object_segmenter": regions} | (
        {} if selected_name == _COMPOSED else {"recipe": selected_name}
    )
    if (selected_rule, regions, changes.get("recipe", current_name)) != (
        saved_rule,
        settings.object_segmenter or "",
        current_name,
    ):
        update_settings(project, author=get_author(), **changes)
        st.rerun()
    if selected_name != _COMPOSED:
        return None
    composed_recipe = show_recipe_composer(project)
    return encode_recipe(composed_recipe) if composed_recipe else None
