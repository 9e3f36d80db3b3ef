"""Viewing, approving and downloading the record of a cell line at a passage."""

import re
from functools import partial

import streamlit as st

from cellqc.services.cultures.records import (
    approve_record,
    build_record_draft,
    get_approved_html,
    list_record_subjects,
    list_record_versions,
    render_record_html,
)
from cellqc.services.projects import Project
from cellqc.ui.classify.measurement_widgets import ensure_measured
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_timestamp


def show_records(project: Project) -> None:
    titles = {
        line_and_passage: line_and_passage[0] + f", passage {line_and_passage[1]}" * bool(line_and_passage[1])
        for line_and_passage in list_record_subjects(project)
    }
    if not titles:
        st.info("A record is of one line at one passage. Give the wells their lines under Layout, on Plates.")
        return
    record_column, controls_column = st.columns([7, 3], gap="medium")
    with controls_column:
        line, passage = subject = st.selectbox(
            "Record of", titles, format_func=titles.__getitem__, key="record-of"
        )
        draft, approved_versions = (
            build_record_draft(project, *subject),
            list_record_versions(project, *subject),
        )
        with st.container():
            ensure_measured(project, draft.image_ids)
        is_approved = bool(approved_versions) and approved_versions[0].digest == draft.digest
        html = (
            get_approved_html(project, approved_versions[0])
            if is_approved
            else render_record_html(project, draft)
        )
        file_stem = re.sub(r"\W+", "-", f"record {titles[subject]}")[:100]
        if is_approved:
            st.success(
                f"Approved by {escape_markdown(approved_versions[0].approver)}. Nothing has changed since."
            )
        elif approved_versions:
            st.warning(
                f"Something has changed since version {approved_versions[0].version}, which is kept as it was."
            )
        with st.form(f"approve-{titles[subject]}-{len(approved_versions)}", border=False):
            st.text_area(
                "What this version corrects" if approved_versions else "Note",
                key=f"record-note-{len(approved_versions)}",
                max_chars=2000,
            )
            label = f"Approve {f'version {len(approved_versions) + 1} ' * bool(approved_versions)}as {escape_markdown(get_author())}"
            # The arguments are those of the draft that was on screen when the button was pressed.
            arguments = project, line, passage, draft.digest, f"record-note-{len(approved_versions)}"
            st.form_submit_button(
                label, type="secondary" if is_approved else "primary", on_click=_approve_draft, args=arguments
            )
        if not is_approved:
            st.download_button(
                "Download the draft", html, f"{file_stem}-draft.html", "text/html", on_click="ignore"
            )
        for record in approved_versions:
            st.download_button(
                f"Version {record.version}: {escape_markdown(record.approver)}, {format_timestamp(record.time)}",
                partial(get_approved_html, project, record),
                f"{file_stem}-version-{record.version}.html",
                "text/html",
                on_click="ignore",
                icon=":material/download:",
            )
        st.caption("To print a record, download it, open it in a browser and print from there.")
    with record_column:
        st.iframe(html, height=620)


def _approve_draft(project: Project, line: str, passage: str, draft_digest: str, note_key: str) -> None:
    with handle_errors():
        approve_record(project, line, passage, draft_digest, get_author(), st.session_state[note_key])
