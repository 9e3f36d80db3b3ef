"""Renaming, exporting, restoring and deleting projects."""

import time
from pathlib import Path

import streamlit as st

from cellqc.services.inputs.importing import parse_user_path
from cellqc.services.jobs import start_job
from cellqc.services.projects import Project
from cellqc.services.projects.transfer import EXPORT_SUFFIX
from cellqc.services.workspace import (
    delete_project,
    get_project_overview,
    rename_project,
    restore_project,
    restore_uploaded_project,
)
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.session import get_author, handle_errors, select_project
from cellqc.ui.common.text import escape_markdown, format_count
from cellqc.ui.common.uploads import show_file_uploader

# Streamlit holds a whole download in memory.
_MAX_DOWNLOAD_BYTES = 10**9


def show_project_admin(project: Project) -> None:
    overview = get_project_overview(project)
    contents_text = (
        f"{format_count(overview.image_count, 'image')} and {format_count(overview.model_count, 'model')}"
    )
    st.subheader(escape_markdown(project.name), anchor=False)
    st.caption(escape_markdown(f"{contents_text}, kept in {overview.directory}"))
    with st.container(horizontal=True):
        with st.popover("Rename"), st.form(f"rename-project-{project.id}", border=False):
            name = st.text_input("New name", project.name, max_chars=100)
            if st.form_submit_button("Save name"):
                rename_project(project, name, get_author())
                st.rerun()
        if st.button(
            "Export to one file", help="Images, labels, models and results, for a backup or another computer."
        ):
            start_job(project, "export", author=get_author())
        with st.popover("Delete"):
            st.write(
                f"Delete **{escape_markdown(project.name)}**, with its {contents_text} and every label and result? This cannot be undone. Your original files and your exports are not touched."
            )
            if st.button("Yes, delete this project", key=f"delete-project-{project.id}"):
                delete_project(project, get_author())
                st.rerun()
    job = show_job(project, "export")
    if job and job.state == "done" and (path := Path(job.result["path"])).exists():
        st.caption(
            escape_markdown(
                f"Exported on {time.strftime('%d %b %Y at %H:%M', time.localtime(job.started))}, to {path}"
            )
        )
        if path.stat().st_size < _MAX_DOWNLOAD_BYTES:
            st.download_button(
                "Download the export", path.read_bytes, project.name + EXPORT_SUFFIX, on_click="ignore"
            )


def show_restore_form() -> None:
    with st.expander("Restore an exported project"), handle_errors():
        file = next(iter(show_file_uploader(f"A {EXPORT_SUFFIX} file", "restore")), None)
        with st.form("restore", border=False):
            path_text = st.text_input("Or its path on this computer")
            is_submitted = st.form_submit_button("Restore")
        if file or is_submitted:
            with st.spinner("Restoring"):
                select_project(
                    restore_uploaded_project(file, get_author())
                    if file
                    else restore_project(parse_user_path(path_text), get_author())
                )
            st.rerun()
