"""Starting a batch as a job."""

from pathlib import Path

from cellqc.core.job_types import Job
from cellqc.core.record_types import Batch
from cellqc.services.grading.classify import create_batch
from cellqc.services.jobs import start_job
from cellqc.services.writes import write_service
from cellqc.storage.project import Project


@write_service
def start_batch(project: Project, path: Path, author: str) -> Batch:
    batch = create_batch(project, _get_batch_name(project, path), author)
    start_job(project, "classify", author=author, batch=batch.id, paths=[str(path)])
    return batch


def _get_batch_name(project: Project, path: Path) -> str:
    """Return the name of `path` or, for an upload of one directory, zip or image, the name of that."""
    uploaded_paths = list(path.iterdir()) if path.is_relative_to(project.upload_directory) else []
    return (uploaded_paths[0] if len(uploaded_paths) == 1 else path).name


@write_service
def start_regrading(project: Project, source_batch: Batch, author: str) -> Batch:
    """Grade the images of `source_batch` into a new batch. The existing results are kept."""
    batch = create_batch(project, source_batch.name, author)
    start_job(project, "regrade", author=author, batch=batch.id, earlier=source_batch.id)
    return batch


def find_resumable_job(project: Project, batch: Batch) -> Job | None:
    """Return the stopped job that would complete `batch` if it were resumed, or None."""
    job = project.jobs.get_latest_by_argument("batch", batch.id)
    return (
        job
        if job and not job.active and all(Path(path).exists() for path in job.arguments.get("paths", ()))
        else None
    )
