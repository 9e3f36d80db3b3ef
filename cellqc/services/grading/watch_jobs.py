"""Directory watching as background jobs, which continue after the browser is closed."""

from typing import NamedTuple

from cellqc.core.errors import InvalidParameterError
from cellqc.core.job_types import Job
from cellqc.services.inputs.importing import parse_user_path
from cellqc.services.jobs import cancel_job, start_job
from cellqc.services.writes import write_service
from cellqc.storage.project import Project

_WATCH_JOB = "watch"


class WatchStatus(NamedTuple):
    job: Job
    directory: str
    # When an image was last imported from the directory, or "" if none has been.
    last_image_time: str


def list_watches(project: Project) -> list[WatchStatus]:
    """Return the active watches, and those that ended without being stopped by a user."""
    jobs = map(project.jobs.get, project.watched_files.list_latest_job_ids())
    visible_jobs = [job for job in jobs if job.state != "cancelled" and not job.dismissed]
    jobs_by_directory = {job.arguments["folder"]: job for job in visible_jobs}
    return [
        WatchStatus(job, directory, project.watched_files.get_last_import_time(directory))
        for directory, job in jobs_by_directory.items()
    ]


@write_service
def start_watching(project: Project, path_text: str, author: str) -> int:
    """Return the id of the directory's watch job, starting one unless it is already running."""
    if not (directory := parse_user_path(path_text).resolve()).is_dir():
        raise InvalidParameterError(f"{directory} is a file. Give the folder that the imager saves to.")
    running_job_ids = (
        watch.job.id
        for watch in list_watches(project)
        if watch.directory == str(directory) and watch.job.active
    )
    return next(running_job_ids, None) or start_job(project, _WATCH_JOB, folder=str(directory), author=author)


@write_service
def stop_watching(project: Project, job: Job, author: str) -> None:
    cancel_job(project, job, author)
    project.jobs.dismiss(job.id)
