"""The background jobs that run while a user annotates."""

from typing import NamedTuple

from cellqc.segmentation.semantic.pretrained import get_pretrained_encoder
from cellqc.services.jobs import get_job, has_active_job, start_job
from cellqc.services.segmenters.anomaly_reference import (
    clear_reference,
    compute_reference_digest,
    get_fitted_reference_digest,
)
from cellqc.ui.common.session import get_author
from cellqc.ui.paint.state import AnnotationPageState


class JobStatus(NamedTuple):
    text: str = ""
    is_running: bool = False


def update_background_jobs(state: AnnotationPageState) -> JobStatus:
    """Refit the anomaly reference if the healthy images have changed, or else prefetch the next images' tokens."""
    project = state.project
    if state.tool != "unusual":
        if (
            not state.has_prefetched
            and get_pretrained_encoder().is_installed()
            and not has_active_job(project, "paint")
        ):
            start_job(project, "paint", author=get_author(), task="read ahead")
            state.has_prefetched = True
        return JobStatus()
    if (source := compute_reference_digest(project)) == get_fitted_reference_digest(project):
        return JobStatus()
    if not source:
        clear_reference(project, get_author())
        return JobStatus()
    job = get_job(project, state.reference_job_id) if state.reference_job_id else None
    if job and not job.active and job.state != "done" and job.arguments["source"] == source:
        return JobStatus(
            f"The healthy fields could not be learnt. {job.message} Open Unusual again to retry."
        )
    # An active job is left to finish, so that marking ten images does not start ten jobs.
    if not (job and job.active):
        state.reference_job_id = start_job(
            project, "paint", author=get_author(), task="learn healthy", source=source
        )
    return JobStatus("Learning what your healthy fields look like…", is_running=True)
