"""The dialogs that mark tasks done and record a passage."""

import re
from collections.abc import Sequence
from datetime import date

import streamlit as st

from cellqc.cultures.actions import ACTION_LABELS, Action
from cellqc.services.cultures.today import Task, increment_passage, mark_action_done, record_passage
from cellqc.services.cultures.vessels import list_vessels
from cellqc.services.projects import Project
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown

_INSPECTED_TITLE = "Looked at it"
_COMPLETED_ACTION_TITLES: dict[Action, str] = {
    "passage": "Passaged",
    "clean up": "Cleaned up",
    "discard": "Discarded",
}


def _select_completed_action(action: Action) -> Action:
    """Return the action that the user performed. An inspection completes the task, but does not end the
    culture.
    """
    default_action: Action = "passage" if action == "passage soon" else action
    actions_by_title = {
        title: completed_action for completed_action, title in _COMPLETED_ACTION_TITLES.items()
    } | {_INSPECTED_TITLE: "look" if action in _COMPLETED_ACTION_TITLES else action}
    selected_title = st.segmented_control(
        "What was done",
        actions_by_title,
        default=_COMPLETED_ACTION_TITLES.get(default_action, _INSPECTED_TITLE),
        required=True,
    )
    return actions_by_title[selected_title]


@st.dialog("Tick it off", width="medium")
def show_completion_dialog(project: Project, task: Task) -> None:
    st.markdown(f"**{escape_markdown(task.title)}**. {escape_markdown(task.recommendation.reason)}")
    completed_action = _select_completed_action(task.recommendation.action)
    with st.form("ticking", border=False), handle_errors():
        if completed_action == "passage":
            plate_names = [vessel.name for vessel in list_vessels(project)]
            with st.container(horizontal=True, wrap=False):
                help_text = (
                    "Use the name that the imager will give it, and its scans will find these cultures."
                )
                plate = st.selectbox(
                    "Into plate",
                    plate_names,
                    None,
                    placeholder="Choose, or type a name",
                    accept_new_options=True,
                    help=help_text,
                )
                wells_text = st.text_input("Into wells", placeholder="A1, A2, A3")
            with st.container(horizontal=True, wrap=False):
                passage = st.text_input(
                    "New passage number", increment_passage(task.state.passage), max_chars=20
                )
                day = st.date_input("On", date.today(), max_value=date.today())
            st.caption("Leave the plate and wells empty if the cells were frozen or used.")
        note = st.text_input("Note", max_chars=500)
        if st.form_submit_button(f"Save as {escape_markdown(get_author())}", type="primary"):
            if completed_action == "passage":
                daughter_wells = re.findall(r"[^\s,;]+", wells_text)
                change_id = record_passage(
                    project,
                    task.snapshot,
                    plate or "",
                    daughter_wells,
                    get_author(),
                    passage=passage,
                    note=note,
                    day=day,
                )
            else:
                change_id = mark_action_done(project, [task.snapshot], completed_action, get_author(), note)
            _close_dialog(change_id)


@st.dialog("Tick them off", width="medium")
def show_bulk_completion_dialog(project: Project, tasks: Sequence[Task]) -> None:
    st.write(
        f"These {len(tasks):,} cultures are listed as “{ACTION_LABELS[tasks[0].recommendation.action]}”."
    )
    completed_action = _select_completed_action(tasks[0].recommendation.action)
    if completed_action == "passage":
        st.caption("This ends them all. To name a culture's daughters, tick that one off on its own.")
    with st.form("ticking", border=False), handle_errors():
        note = st.text_input("Note", max_chars=500)
        if st.form_submit_button(f"Save as {escape_markdown(get_author())}", type="primary"):
            _close_dialog(
                mark_action_done(
                    project, [task.snapshot for task in tasks], completed_action, get_author(), note
                )
            )


def _close_dialog(change_id: int | None) -> None:
    if change_id is None:
        st.warning("This has been ticked off already, so nothing more was saved. See Done for who did it.")
    else:
        st.rerun()
