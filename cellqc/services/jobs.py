"""Starting, resuming and canceling a project's background jobs, and reading their status."""

from typing import Any

from cellqc.core.job_types import Job
from cellqc.jobs.runner import GRADING_JOB_KINDS, KINDS_WITH_AUTHOR, launch_job
from cellqc.services.writes import write_service
from cellqc.storage.project import Project


def get_job(project: Project, job_id: int) -> Job:
    return project.jobs.get(job_id)


def get_latest_job(project: Project, *kinds: str) -> Job | None:
    """Return the newest job of any of `kinds`."""
    return project.jobs.get_latest(*kinds)


def has_active_job(project: Project, *kinds: str) -> bool:
    """Return whether the newest job of any of `kinds` is starting or running."""
    return project.jobs.is_any_active(*kinds)


def is_grading(project: Project) -> bool:
    """Return whether a job is filling a batch."""
    return has_active_job(project, *GRADING_JOB_KINDS)


@write_service
def start_job(project: Project, kind: str, *, author: str, **arguments: Any) -> int:
    """Start a job and return its id. `arguments` and the job's result must be JSON.

    If the newest job of this `kind` is active and has the same arguments, its id is returned instead, so that
    a double click starts one job. `author` is among the stored arguments only for `KINDS_WITH_AUTHOR`.
    """
    return _submit_job(
        project, kind, {"author": author, **arguments} if kind in KINDS_WITH_AUTHOR else arguments
    )


@write_service
def resume_job(project: Project, job: Job, author: str) -> int:
    """Run `job` again with its stored arguments. Results that it had already computed are read from the
    cache.
    """
    return _submit_job(project, job.kind, job.arguments)


@write_service
def cancel_job(project: Project, job: Job, author: str) -> None:
    project.jobs.finish(job.id, "cancelled")


@write_service
def dismiss_job(project: Project, job: Job, author: str) -> None:
    """Hide a job that did not finish. A batch keeps its uploads, since it can still be completed."""
    _store_dead_state(project, job)
    if job.kind not in GRADING_JOB_KINDS:
        project.discard_uploads(job.arguments.get("paths", ()))
    project.jobs.dismiss(job.id)


def _submit_job(project: Project, kind: str, arguments: dict[str, Any]) -> int:
    with project.database.transaction():
        if latest_job := project.jobs.get_latest(kind):
            if latest_job.active and latest_job.arguments == arguments:
                return latest_job.id
            _store_dead_state(project, latest_job)
        job_id = project.jobs.add(kind, arguments)
    launch_job(project, job_id, kind)
    return job_id


def _store_dead_state(project: Project, job: Job) -> None:
    """Reads only infer that a job is dead. Storing it stops a process that starts after the timeout."""
    if job.state == "dead":
        project.jobs.finish(job.id, "dead")
