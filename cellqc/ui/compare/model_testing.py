"""Automatic testing of saved models on the project's labels."""

import streamlit as st

from cellqc.services.comparison.runs import MODEL_RUN_KIND, find_latest_model_test, needs_model_test
from cellqc.services.jobs import has_active_job, start_job
from cellqc.services.projects import Project
from cellqc.ui.common.session import get_author


def show_outdated_test(project: Project, model_ids: list[int]) -> None:
    """Show the notice that replaces the conclusion of an outdated test, and a button that repeats the test."""
    if has_active_job(project, MODEL_RUN_KIND):
        return
    st.warning("The last test of these models is outdated: the labels or classes have changed since.")
    if st.button("Test again", type="primary"):
        start_job(project, MODEL_RUN_KIND, author=get_author(), models=model_ids)
        st.rerun()


def ensure_model_test(project: Project, model_ids: list[int]) -> int | None:
    """Return the id of the latest run of exactly `model_ids`. If there is none, start its job once."""
    if needs_model_test(project, model_ids):
        start_job(project, MODEL_RUN_KIND, author=get_author(), models=model_ids, asked=False)
    return find_latest_model_test(project, model_ids)
