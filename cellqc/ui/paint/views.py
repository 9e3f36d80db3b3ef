"""The Paint page's view menu, and the widgets around the painter."""

import streamlit as st

from cellqc.core.errors import WeightsUnavailableError
from cellqc.demo.tokens import is_demo_field
from cellqc.jobs.runner import GRADING_JOB_KINDS
from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder
from cellqc.services.annotation.field_selection import get_recent_image_ids, is_awaiting_first_images
from cellqc.services.grading.batch_jobs import start_batch
from cellqc.services.inputs.importing import parse_user_path
from cellqc.services.jobs import get_latest_job, is_grading, start_job
from cellqc.services.projects import Project
from cellqc.services.projects.images import count_images, get_image_names
from cellqc.ui.common.inputs import require_channel_roles, show_path_input
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.page import get_title_row
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.paint.classes import show_annotation_classes
from cellqc.ui.paint.differentiated_area import show_differentiated_area
from cellqc.ui.paint.painter import show_painter
from cellqc.ui.paint.pixel_classifiers import show_pixel_classifiers
from cellqc.ui.paint.state import (
    DIFFERENTIATED_AREA_VIEW,
    PAINT_VIEW,
    AnnotationPageState,
    get_page_state,
    has_page_state,
)

_ADD_IMAGES_VIEW = "Add images"


def show_paint_views(project: Project) -> None:
    is_waiting = _is_awaiting_images(project)
    if is_waiting or not count_images(project):
        st.write(
            "Add a folder of photographs, and paint a few strokes on two or three of them. "
            "CellQC then measures how much of every one has differentiated."
        )
        _show_image_input(project)
        if is_waiting:
            _poll_for_images(project)
        return
    state = get_page_state(project)
    views = {
        PAINT_VIEW: _show_field,
        DIFFERENTIATED_AREA_VIEW: show_differentiated_area,
        "Classes": show_annotation_classes,
        "Maps": show_pixel_classifiers,
        _ADD_IMAGES_VIEW: lambda state: _show_image_input(project, state),
    }
    with handle_errors():
        state.receive_actions()
    with get_title_row():
        for view_name in views:
            st.button(
                view_name,
                f"paint-view-{view_name}",
                on_click=setattr,
                args=(state, "view", view_name),
                type="primary" if view_name == state.view else "secondary",
            )
    views[state.view](state)


def _is_awaiting_images(project: Project) -> bool:
    """Return whether the first images are still being added, with too few so far to select a field from."""
    return not has_page_state() and is_awaiting_first_images(project)


@st.fragment(run_every=1)
def _poll_for_images(project: Project) -> None:
    if not _is_awaiting_images(project):
        st.rerun()


def _show_image_input(project: Project, state: AnnotationPageState | None = None) -> None:
    path = show_path_input(project, "paint", "Drop images, a folder or a zip", is_grading(project))
    if path := require_channel_roles(project, "paint", path):
        start_batch(project, path, get_author())
        st.session_state["paint-adding"] = True
        st.rerun()
    job = show_job(project, *GRADING_JOB_KINDS)
    if job and job.state == "done" and st.session_state.pop("paint-adding", False):
        if state:
            state.image_id, state.view = get_recent_image_ids(project)[-1], PAINT_VIEW
            st.rerun()
        st.warning("None of those files could be opened as an image. The Classify page says why.")


def _show_field(state: AnnotationPageState) -> None:
    project = state.project
    st.session_state.pop("paint-adding", None)
    if not _ensure_encoder(state):
        return
    state.base_layers.clear()
    with st.spinner("Mapping this field"):
        show_painter(state)
    if is_demo_field(state.session.load_field(state.image_id).cached_image.source.path):
        st.caption(
            "A program drew the demo's strokes, and you can add your own. The demo's fields come already read "
            "by the image encoder, so nothing is downloaded until you add your own photographs."
        )
    image_names = get_image_names(project, get_recent_image_ids(project))

    def open_selected_image() -> None:
        state.image_id = st.session_state["paint-field"] or state.image_id
        st.session_state["paint-field"] = None

    st.selectbox(
        "Field",
        image_names,
        None,
        image_names.__getitem__,
        key="paint-field",
        on_change=open_selected_image,
        placeholder="Find a field by its name",
        label_visibility="collapsed",
    )


def _ensure_encoder(state: AnnotationPageState) -> bool:
    """Return whether the field can be segmented. If it needs a missing encoder, start the download."""
    project, encoder = state.project, get_pretrained_encoder()
    if encoder.is_installed() or not state.session.load_field(state.image_id).cached_image.needs_encoder(
        encoder
    ):
        return True
    job = get_latest_job(project, "paint")
    if not job or job.arguments["task"] != "install" or job.state == "done" or job.dismissed:
        start_job(project, "paint", author=get_author(), task="install")
    st.write("Painting needs the image encoder, which is downloaded once. No image leaves this computer.")
    job = show_job(project, "paint")
    has_failed = job and job.has_failed_with(WeightsUnavailableError)
    if has_failed and (
        weights_directory := st.text_input("No internet? Give the folder that holds model.safetensors")
    ):
        encoder.install(parse_user_path(weights_directory))
        st.rerun()
    if job and job.state == "done":
        st.rerun()
    return False
