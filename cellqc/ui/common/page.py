"""The layout common to all pages: the project menu, the current user and error messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from cellqc.core.environment import get_workspace_directory
from cellqc.core.errors import CellQCError
from cellqc.core.parallel import limit_blas_threads
from cellqc.core.types import MACHINE_AUTHOR
from cellqc.services.projects import Project
from cellqc.services.projects.settings import get_settings
from cellqc.services.workspace import list_projects, open_project, remove_abandoned_files
from cellqc.ui.common import users
from cellqc.ui.common.navigation import ensure_menu
from cellqc.ui.common.session import handle_errors, reset_session, select_project, show_error
from cellqc.ui.common.text import escape_markdown
from cellqc.ui.outbox.component import mount_page_outbox
from cellqc.ui.projects import admin, new

# Less spacing than Streamlit's default, so that results fit a laptop screen without scrolling.
_STYLE = """<style>
[data-testid=stMainBlockContainer] {padding: 0.6rem 1.8rem 3rem}
[data-testid=stMainBlockContainer] [data-testid=stVerticalBlock] {row-gap: 0.6rem}
[data-testid=stSidebarHeader] {height: 2rem; margin: 0}
[data-testid=stSidebar]:not([data-collapsed=true], [aria-expanded=false]) {min-width: 200px; max-width: 200px}
body:has([data-testid=stExpandSidebarButton]) [data-testid=stMainBlockContainer] {padding-left: 3.4rem}
[data-testid=stSidebarContent] {padding: 0 0.7rem; scrollbar-gutter: auto}
[data-testid=stSidebar] input {text-overflow: ellipsis}
[data-testid=stHeader] {background: none; pointer-events: none}
[data-testid=stHeader] button {pointer-events: auto}
[data-testid=stMain] h2 {font-size: 1.6rem; padding: 0 0 0.7rem}
[data-testid=stMain] h3 {font-size: 1.25rem}
[data-testid=stDialog] [data-testid=stImage] img {max-height: 68vh; object-fit: contain}
</style>"""

_TITLE_ROW: ContextVar[DeltaGenerator] = ContextVar("title row")


def get_title_row() -> DeltaGenerator:
    """Return the container beside the page's title, which holds its view menu."""
    return _TITLE_ROW.get()


@contextmanager
def show_page(title: str) -> Iterator[Project]:
    """Wrap a page, as in `with show_page("Train") as project:`. With no project, show the welcome screen
    instead.
    """
    ensure_menu()
    st.set_page_config(f"{title} · CellQC", layout="wide")
    st.html(_STYLE)
    project = None
    with handle_errors():
        _clean_workspace_once(get_workspace_directory())
        project = _show_project_menu()
        if project is None:
            _show_welcome()
    if project is None:
        st.stop()
    limit_blas_threads()
    mount_page_outbox(project)
    is_synthetic = get_settings(project).synthetic
    if not users.restore_author() and not is_synthetic:
        st.header("Who is working?", anchor=False)
        st.write("Your name is stored with your answers, and this browser will remember it.")
        users.show_author_form(project)
        st.stop()
    users.show_author_popover(project)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.header(title, anchor=False, width="content")
        _TITLE_ROW.set(st.container(horizontal=True, vertical_alignment="center", width="content"))
        if is_synthetic:
            st.badge(
                "Synthetic demo",
                color="orange",
                help="These images are generated, and say nothing about real cells.",
            )
            st.page_link("pages/projects.py", label="Use your own images", icon=":material/arrow_forward:")
    # An error that aborts the page is shown at the top, where it is visible.
    error_container = st.container()
    try:
        yield project
    except (CellQCError, OSError) as error:
        with error_container:
            show_error(error)


@cache
def _clean_workspace_once(directory: Path) -> None:
    remove_abandoned_files(MACHINE_AUTHOR)


def _show_welcome() -> None:
    users.restore_author()
    st.title("Welcome to CellQC", anchor=False)
    st.write(
        "Drop in microscope images, and see where the cells are, where they differentiate, and what to do today."
    )
    new.show_new_project()
    admin.show_restore_form()


def _show_project_menu() -> Project | None:
    """Show the project menu and open the selected project. Return None if the workspace has none."""
    summaries, error_messages = list_projects()
    for message in error_messages:
        st.sidebar.error(escape_markdown(message))
    if not summaries:
        return None
    project_names = dict(sorted((summary.id, summary.name) for summary in summaries))
    # The URL preserves the selection across a reload, and the session state across a page change.
    requested_id = str(st.session_state.get("project") or st.query_params.get("project"))
    project_id = next(
        (candidate_id for candidate_id in project_names if str(candidate_id) == requested_id), summaries[0].id
    )
    if st.session_state.get("project", project_id) != project_id:
        # A click or upload meant for a deleted project must not be applied to another.
        reset_session(project_id)
        st.session_state["project-gone"] = True
        st.rerun()
    if st.session_state.pop("project-gone", False):
        st.warning(
            f"The project that was open no longer opens, or has been deleted. This is {escape_markdown(project_names[project_id])}."
        )
    # Without a key, the selectbox would be recreated, and lose the click, whenever another session adds a
    # project. The key includes the name, because a selectbox with an unchanged key still shows the old name
    # after a rename.
    menu_key = f"project-box-{project_id}-{project_names[project_id]}"
    selected_id = st.sidebar.selectbox(
        "Project",
        project_names,
        list(project_names).index(project_id),
        project_names.__getitem__,
        key=menu_key,
    )
    # The menu is rendered first, so that other projects stay selectable if this one fails to open.
    project = open_project(selected_id)
    if selected_id != project_id:
        select_project(project)
        st.rerun()
    st.session_state["project"] = project_id
    if st.query_params.get("project") != str(project_id):
        st.query_params["project"] = str(project_id)
    return project
