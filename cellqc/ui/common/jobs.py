"""A job's progress bar, and the buttons that resume or dismiss an unfinished job."""

import streamlit as st

from cellqc.core.errors import WorkspaceError
from cellqc.core.job_types import Job
from cellqc.services.jobs import cancel_job, dismiss_job, get_job, get_latest_job, resume_job
from cellqc.services.projects import Project
from cellqc.ui.common.session import get_author
from cellqc.ui.common.text import escape_markdown

_STATE_MESSAGES = {
    "dead": "This work was interrupted, perhaps because the computer restarted. Nothing finished is lost.",
    "cancelled": "This work was cancelled.",
}


def show_job(project: Project, *kinds: str) -> Job | None:
    """Show the latest job of one of `kinds`, and rerun the page when it ends. A completed job shows
    nothing.
    """
    job = get_latest_job(project, *kinds)
    if job and job.active:
        _show_progress(project, job.id)
    elif job and job.state != "done" and not job.dismissed:
        (st.error if job.state == "failed" else st.warning)(
            escape_markdown(_STATE_MESSAGES.get(job.state, job.message))
        )
        with st.container(horizontal=True):
            if st.button("Try again" if job.state == "failed" else "Resume", key=f"resume-{job.kind}"):
                resume_job(project, job, get_author())
                st.rerun()
            if st.button("Dismiss", key=f"dismiss-{job.kind}", type="tertiary"):
                dismiss_job(project, job, get_author())
                st.rerun()
    return job


@st.fragment(run_every=0.5)
def _show_progress(project: Project, job_id: int) -> None:
    try:
        job = get_job(project, job_id)
    except WorkspaceError:  # The full rerun shows the error.
        st.rerun()
    if not job.active:
        st.rerun()
    count_text = f": {job.done:,} of {job.total:,}" if job.total > 1 else "…"
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.progress(
            min(job.done / max(job.total, 1), 1.0), escape_markdown((job.stage or "Starting") + count_text)
        )
        if st.button("Cancel", key=f"cancel-{job.kind}"):
            cancel_job(project, job, get_author())
            st.rerun()
