"""A browser session's user and project, and its error display."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from cellqc.core.errors import CellQCError, format_error_message
from cellqc.core.logging import log_error
from cellqc.services.projects import Project
from cellqc.services.workspace import mark_project_opened
from cellqc.ui.common.text import escape_markdown

DEMO_AUTHOR = "Demo visitor"

_logger = logging.getLogger(__name__)


def get_author() -> str:
    """Return the name of this session's user. Only a demo project can be used without one."""
    return st.session_state.get("author") or DEMO_AUTHOR


def select_project(project: Project) -> None:
    """Make `project` this session's project, and the default for new sessions."""
    reset_session(project.id)
    mark_project_opened(project, get_author())


def reset_session(project_id: int) -> None:
    """Clear the page state of the previous project. Only the user's name is kept."""
    author_name = st.session_state.get("author")
    st.session_state.clear()
    st.query_params.clear()
    st.session_state.update(project=project_id, author=author_name)


def show_error(error: Exception) -> None:
    log_error(_logger, "A dashboard page", error)
    st.error(escape_markdown(format_error_message(error)))


@contextmanager
def handle_errors() -> Iterator[None]:
    """Show an expected error inline and continue. For page sections, fragments, dialogs and callbacks."""
    try:
        yield
    except (CellQCError, OSError) as error:
        show_error(error)
