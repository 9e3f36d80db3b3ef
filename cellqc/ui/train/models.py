"""Choosing, naming, exporting and importing a project's models."""

from functools import partial

import streamlit as st

from cellqc.core.record_types import ModelRecord
from cellqc.services.projects import Project
from cellqc.services.training.models import (
    activate_model,
    get_active_model,
    get_model_file_name,
    get_model_titles,
    import_model,
    import_uploaded_model,
    is_graded_by_rule,
    list_activations,
    list_bundled_models,
    list_models,
    read_model_file,
    rename_model,
)
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_timestamp
from cellqc.ui.common.uploads import show_file_uploader
from cellqc.ui.train.card import show_model_card


def show_models(project: Project) -> None:
    """Show the model menu and the selected model's card."""
    if saved_model := _show_model_menu(project):
        show_model_card(project, saved_model)
        st.page_link("pages/classify.py", label="Grade new images", icon=":material/photo_library:")


def _show_model_menu(project: Project) -> ModelRecord | None:
    """Return the selected model, which is the active one by default."""
    models_by_id, active_model = (
        {model.id: model for model in list_models(project)},
        get_active_model(project),
    )
    is_rule_active = is_graded_by_rule(project)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if not models_by_id:
            _show_import_popover(project)
            return None
        titles = {
            model_id: f"{title}, {format_timestamp(models_by_id[model_id].created)}{' (active)' * (models_by_id[model_id] == active_model and not is_rule_active)}"
            for model_id, title in get_model_titles(project).items()
            if model_id in models_by_id
        }
        saved_model = models_by_id[
            st.selectbox(
                "Model",
                titles,
                list(models_by_id).index(active_model.id) if active_model else 0,
                titles.__getitem__,
                label_visibility="collapsed",
            )
        ]
        if (saved_model != active_model or is_rule_active) and st.button(
            "Grade with this model", f"activate-{saved_model.id}", type="primary"
        ):
            activate_model(project, saved_model.id, get_author())
            st.rerun()
        with st.popover("Rename"), st.form("rename", border=False), handle_errors():
            new_name = st.text_input("New name", saved_model.name, max_chars=100)
            if st.form_submit_button("Save name"):
                rename_model(project, saved_model.id, new_name, get_author())
                st.rerun()
        st.download_button(
            "Export",
            partial(read_model_file, project, saved_model),
            get_model_file_name(saved_model),
            on_click="ignore",
            help="One file that grades on any computer. It holds small pictures and the names of the training images.",
        )
        _show_import_popover(project)
    activations = list_activations(project)
    if is_rule_active:
        st.caption("New images are graded by the rule on the differentiated share, until you choose a model.")
    elif activations:
        history_text = "\n\n".join(
            escape_markdown(f"{format_timestamp(activation.time)}: {activation.name}, by {activation.author}")
            for activation in activations[:20]
        )
        st.caption(
            escape_markdown(
                f"{activations[0].name} was made active by {activations[0].author} on {format_timestamp(activations[0].time)}."
            ),
            help=history_text,
        )
    return saved_model


def _show_import_popover(project: Project) -> None:
    with st.popover("Import a model"), handle_errors():
        active_model = get_active_model(project)
        st.caption(
            escape_markdown(f"It is tested beside {active_model.name}, which stays active until you choose.")
            if active_model
            else "It becomes the project's active model."
        )
        for file in show_file_uploader("A CellQC model file", "model-file"):
            import_uploaded_model(project, file.name, file, get_author(), activate=False)
            st.rerun()
        for path in list_bundled_models():
            if st.button(f"Import {escape_markdown(path.stem)}", help="From the app's models folder."):
                import_model(project, path, get_author(), activate=False)
                st.rerun()
