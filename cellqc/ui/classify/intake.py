"""The Classify page's image input, and polling for a running batch's results."""

import streamlit as st

from cellqc.core.record_types import Batch
from cellqc.jobs.runner import GRADING_JOB_KINDS
from cellqc.services.grading.batch_jobs import start_batch
from cellqc.services.grading.batches import count_finished_inputs, list_batches
from cellqc.services.grading.threshold_rule import get_active_rule
from cellqc.services.jobs import is_grading
from cellqc.services.projects import Project
from cellqc.services.training.models import get_active_model
from cellqc.ui.classify.gallery import PAGE_SIZE
from cellqc.ui.common.inputs import require_channel_roles, show_path_input
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown
from cellqc.ui.common.weights import show_weights_notice
from cellqc.ui.today import directory_watch

_STYLE = "<style>[data-testid=stFileUploaderDropzone] {padding: 0.1rem 0.5rem; min-height: 2.5rem}</style>"
# Once the first page is full, the page reruns only after this many more files.
_FILES_BETWEEN_UPDATES = 50


def show_batch_input(project: Project, is_busy: bool) -> None:
    st.html(_STYLE)
    active_model = get_active_model(project)
    grader_name = (
        "the differentiated share" if get_active_rule(project) else active_model and active_model.name
    )
    label = "Drop images, a folder or a zip" + (
        f". Grading with **{escape_markdown(grader_name)}**." if grader_name else ""
    )
    with handle_errors():
        path = show_path_input(project, "classify", label, disabled=is_busy)
        if path := path if active_model else require_channel_roles(project, "classify", path):
            st.session_state["batch"] = start_batch(project, path, get_author()).id
            st.rerun()
    directory_watch.show_watches(project)
    show_weights_notice(project, show_job(project, *GRADING_JOB_KINDS), active_model)


def poll_batch_results(project: Project, batch: Batch | None) -> None:
    """Rerun the page as results arrive. `batch` is None until the demo's job has created its own batch."""
    _rerun_on_new_results(project, batch, count_finished_inputs(project, batch.id) if batch else 0)


@st.fragment(run_every=0.7)
def _rerun_on_new_results(project: Project, batch: Batch | None, shown_count: int) -> None:
    if not is_grading(project):
        st.rerun()
    elif batch is None:
        if list_batches(project):
            st.rerun()
    elif count_finished_inputs(project, batch.id) >= shown_count + (
        1 if shown_count < PAGE_SIZE else _FILES_BETWEEN_UPDATES
    ):
        st.rerun()
