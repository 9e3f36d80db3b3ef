"""Listing, opening, renaming, restoring and deleting the projects of this computer's workspace."""

import shutil
from functools import cache
from pathlib import Path
from typing import IO, NamedTuple

from cellqc.core.environment import get_workspace_directory
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.core.record_types import ProjectListing
from cellqc.core.types import MACHINE_AUTHOR
from cellqc.services.jobs import has_active_job, is_grading
from cellqc.services.placement.synchronization import has_unplaced_imports, sync_cultures
from cellqc.services.writes import write_service
from cellqc.storage import archive
from cellqc.storage.project import Project
from cellqc.storage.workspace import Workspace


class ProjectOverview(NamedTuple):
    directory: Path
    image_count: int
    model_count: int


def list_projects() -> ProjectListing:
    """Return a summary of each project, the most recently opened first. None is migrated."""
    return _get_workspace(get_workspace_directory()).list_projects()


def get_project_overview(project: Project) -> ProjectOverview:
    return ProjectOverview(project.directory, project.samples.count_images(), len(project.models.list_all()))


def open_project(project_id: int) -> Project:
    """Open a project, and complete any image placement that a migration or an interrupted job left
    pending.
    """
    return _recover_if_needed(_get_workspace(get_workspace_directory()).open_project(project_id))


def open_project_by_name(name: str | None) -> Project:
    """Open a project as `open_project` does. `name` None means the most recently opened one."""
    return _recover_if_needed(Workspace().resolve_project(name))


@write_service
def mark_project_opened(project: Project, author: str) -> None:
    """Make `project` the default for commands and for browsers that have not chosen one."""
    project.mark_opened()


@write_service
def rename_project(project: Project, name: str, author: str) -> None:
    """Rename `project`. If another project already has `name`, a numeric suffix is added."""
    if name.strip() != project.name:
        project.rename(Workspace(project.workspace_directory).make_unique_name(name))


@write_service
def delete_project(project: Project, author: str) -> None:
    Workspace(project.workspace_directory).delete_project(project)


@write_service
def restore_project(path: Path, author: str, progress: ProgressCallback = ignore_progress) -> Project:
    """Add the exported project at `path` to the workspace, as a new project."""
    return _recover_if_needed(archive.restore_project(Workspace(), path, progress))


@write_service
def restore_uploaded_project(file: IO[bytes], author: str) -> Project:
    with Workspace().create_staging_directory() as directory:
        # Error messages start with the file's name.
        path = Path(directory, "This file")
        with path.open("wb") as saved_file:
            shutil.copyfileobj(file, saved_file)
        return restore_project(path, author)


@write_service
def remove_abandoned_files(author: str) -> None:
    """Remove the temporary files of killed processes, and uploads that were never imported."""
    Workspace().remove_stale_files()


@cache
def _get_workspace(directory: Path) -> Workspace:
    """Cached, because every page run lists and opens projects, and the constructor inspects the disk."""
    return Workspace(directory)


def _recover_if_needed(project: Project) -> Project:
    # An active job places its own images.
    if has_unplaced_imports(project) and not (is_grading(project) or has_active_job(project, "import")):
        _recover_project(project, MACHINE_AUTHOR)
    return project


@write_service
def _recover_project(project: Project, author: str) -> None:
    sync_cultures(project)
