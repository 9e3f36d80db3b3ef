"""Starts and stops watching an imager's output directory."""

import streamlit as st

from cellqc.services.grading.watch_jobs import WatchStatus, list_watches, start_watching, stop_watching
from cellqc.services.projects import Project
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_timestamp

_SEEN_IMAGE_TIMES_KEY = "watch-seen"


def show_watch_form(project: Project) -> None:
    with st.popover("Watch a folder", icon=":material/folder_eye:"), st.form("watch", True, border=False):
        st.write(
            "New images in the folder are added as the imager saves them, even when this page is closed."
        )
        directory = st.text_input("The folder that the imager saves to", placeholder="Paste its path")
        with handle_errors():
            if st.form_submit_button("Start watching", type="primary"):
                start_watching(project, directory, get_author())
                st.rerun()


def show_watches(project: Project) -> None:
    """Show a status line for each watched directory, which refreshes itself."""
    if current_watches := list_watches(project):
        st.session_state[_SEEN_IMAGE_TIMES_KEY] = [watch.last_image_time for watch in current_watches]
        _poll_watches(project)


@st.fragment(run_every=3)
def _poll_watches(project: Project) -> None:
    with handle_errors():
        current_watches = list_watches(project)
        for watch in current_watches:
            with st.container(horizontal=True, vertical_alignment="center"):
                _show_watch_status(project, watch)
                # The page is not rerun automatically, since that would close any open dialog.
                if watch.last_image_time not in st.session_state.get(_SEEN_IMAGE_TIMES_KEY, ()) and st.button(
                    "Show the new images", key=f"watch-new-{watch.job.id}", type="primary"
                ):
                    st.rerun()


def _show_watch_status(project: Project, watch: WatchStatus) -> None:
    job = watch.job
    last_image_text = (
        f"The last image came on {format_timestamp(watch.last_image_time)}."
        if watch.last_image_time
        else "No image has come yet."
    )
    if job.active:
        status_badge = f":green-badge[{escape_markdown(job.stage or 'Starting')}]"
    else:
        status_badge = f":red-badge[Stopped] {escape_markdown(job.message or 'The watch was interrupted, perhaps by a restart.')}"
    st.caption(f"{status_badge} {escape_markdown(watch.directory)} · {last_image_text}", width="content")
    if not job.active and st.button("Watch again", key=f"watch-again-{job.id}", type="tertiary"):
        start_watching(project, watch.directory, get_author())
        st.rerun()
    if st.button("Stop" if job.active else "Dismiss", key=f"watch-stop-{job.id}", type="tertiary"):
        stop_watching(project, job, get_author())
        st.rerun()
