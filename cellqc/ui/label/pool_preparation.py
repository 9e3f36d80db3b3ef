"""Prepares a project's unlabeled pool."""

import streamlit as st

from cellqc.jobs.runner import GRADING_JOB_KINDS
from cellqc.services.jobs import get_latest_job, has_active_job, start_job
from cellqc.services.labeling.pool import SamplePool, compute_pool_key, find_pool
from cellqc.services.projects import Project
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.session import get_author
from cellqc.ui.common.text import escape_markdown
from cellqc.ui.common.weights import show_weights_notice

PREPARE_POOL_JOB = "prepare labelling"


def show_excluded_images(project: Project) -> None:
    job = get_latest_job(project, PREPARE_POOL_JOB)
    for note in job.result["notes"] if job and job.state == "done" else []:
        st.warning(escape_markdown(note))


def require_pool(project: Project) -> SamplePool | None:
    """Return the pool if it is ready. Otherwise start the job that prepares it, show its progress, and
    return None.
    """
    if pool := find_pool(project):
        return pool
    if active_job_kinds := [kind for kind in ("import", *GRADING_JOB_KINDS) if has_active_job(project, kind)]:
        st.info("Labelling can start once the images are in.")
        show_job(project, active_job_kinds[0])
        return None
    key, job = compute_pool_key(project), get_latest_job(project, PREPARE_POOL_JOB)
    if job is None or job.state == "done" or (job.arguments["key"] != key and not job.active):
        start_job(project, PREPARE_POOL_JOB, author=get_author(), key=key)
    st.write("Looking through the images, to choose the ones worth labelling. Each is read only once.")
    job = show_job(project, PREPARE_POOL_JOB)
    show_weights_notice(project, job)
    if job and job.state == "done":
        st.rerun()
    if job and job.dismissed and st.button("Start again"):
        start_job(project, PREPARE_POOL_JOB, author=get_author(), key=key)
        st.rerun()
    return None
