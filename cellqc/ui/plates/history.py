"""The change history, with an undo button for each change."""

import streamlit as st

from cellqc.cultures.types import ChangeKind
from cellqc.services.cultures.vessels import list_changes
from cellqc.services.placement.synchronization import undo_change
from cellqc.services.projects import Project
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_timestamp


def show_change_history(project: Project, *kinds: ChangeKind, max_count: int) -> int:
    """Show the changes, newest first, and return their count. An undone change keeps its row, so that a
    second click cannot undo another.
    """
    changes = list_changes(project, *kinds, limit=max_count)
    for change in changes:
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            title = (
                f"~~{escape_markdown(change.title)}~~"
                if change.undone
                else f"**{escape_markdown(change.title)}**"
            )
            note = f" · {escape_markdown(change.note)}" * bool(change.note)
            st.markdown(
                f"{title} :gray[{escape_markdown(change.author)} {format_timestamp(change.time)}]{note}",
                width="stretch",
            )
            st.button(
                "Undone" if change.undone else "Undo",
                key=f"undo-{change.id}",
                type="tertiary",
                disabled=bool(change.undone),
                on_click=_undo_change,
                args=(project, change.id),
            )
    return len(changes)


def _undo_change(project: Project, change_id: int) -> None:
    with handle_errors():
        undo_change(project, change_id, get_author())
