"""The directory that holds a user's projects."""

import gc
import json
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from cellqc.core.cache import DiskCache
from cellqc.core.environment import get_workspace_directory
from cellqc.core.errors import InvalidParameterError, WorkspaceError
from cellqc.core.filesystem import to_extended_path
from cellqc.core.record_types import ProjectListing
from cellqc.core.timestamps import get_utc_timestamp
from cellqc.storage.database import close_databases_in, get_deletion_marker_path
from cellqc.storage.disks import check_workspace
from cellqc.storage.project import DATABASE_NAME, Project, read_project_summary
from cellqc.storage.settings import ProjectSettings, encode_settings

# A temporary file that has not been modified for this long belongs to no running process.
_MAX_TEMPORARY_AGE_SECONDS = 7 * 24 * 3600
_TEMPORARY_PATTERNS = (
    "new-*",
    "deleted-*",
    "*/tmp*",
    "*/.*.partial",
    "*/files/*/.*.partial",
    "*/backups/.*.partial",
    "*/incoming/*",
)


@contextmanager
def _create_temporary_directory(parent_directory: Path) -> Iterator[Path]:
    directory = Path(mkdtemp(prefix="new-", dir=parent_directory))
    try:
        yield directory
    finally:
        _remove_directory(directory)


def _remove_directory(directory: Path) -> bool:
    """Remove `directory`, and return whether it is gone. Windows cannot delete a file that is open."""
    close_databases_in(directory)
    shutil.rmtree(to_extended_path(directory), ignore_errors=True)
    if directory.exists():
        gc.collect()  # Unreferenced connections close only when they are garbage collected.
        shutil.rmtree(to_extended_path(directory), ignore_errors=True)
    return not directory.exists()


class Workspace:
    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory or get_workspace_directory()
        check_workspace(self.directory)
        self.directory.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._projects_directory = self.directory / "projects"
        self._projects_directory.mkdir(exist_ok=True)

    def list_projects(self) -> ProjectListing:
        """Return every project's summary without migrating or writing to any. A corrupt project yields an
        error message.
        """
        summaries, error_messages = [], []
        for path in self._projects_directory.glob(f"[0-9]*/{DATABASE_NAME}"):
            if get_deletion_marker_path(path.parent).exists():
                continue
            try:
                summaries.append(read_project_summary(path.parent))
            except WorkspaceError as error:
                error_messages.append(str(error))
        summaries.sort(key=lambda summary: (summary.last_opened, summary.id), reverse=True)
        return ProjectListing(summaries, error_messages)

    def open_project(self, project_id: int) -> Project:
        """Open one project. If its format is an earlier one, it is backed up and migrated."""
        return Project(self._projects_directory / str(project_id))

    def resolve_project(self, id_or_name: int | str | None = None) -> Project:
        """Open a project by id or by name. With None, open the most recently opened one."""
        summaries, error_messages = self.list_projects()
        for summary in summaries:
            if id_or_name in (summary.id, summary.name) or id_or_name is None and not error_messages:
                return self.open_project(summary.id)
        if error_messages:
            # The unreadable project may be the requested one.
            raise WorkspaceError(error_messages[0] + " To use another project, name it." * bool(summaries))
        if not summaries:
            raise InvalidParameterError("There is no project yet. Start one in the dashboard: cellqc app")
        raise InvalidParameterError(
            f"There is no project {id_or_name!r}. Projects: {', '.join(summary.name for summary in summaries)}."
        )

    def create_project(self, name: str, classes: Sequence[str] = (), **settings: Any) -> Project:
        with self.create_staging_directory() as directory:
            (directory / DATABASE_NAME).touch()
            project = Project(directory)
            default_settings_json = json.dumps(encode_settings(ProjectSettings()))
            project.database.execute(
                "INSERT INTO project VALUES (?, ?, 0, ?)", (name, get_utc_timestamp(), default_settings_json)
            )
            project.update_settings(**settings)
            for class_name in classes:
                project.classes.add(class_name)
            return self.commit_staged_project(project)

    def create_staging_directory(self) -> AbstractContextManager[Path]:
        """Return a context with a temporary directory, in which a project is built before it is listed."""
        return _create_temporary_directory(self._projects_directory)

    def commit_staged_project(self, staged_project: Project) -> Project:
        """Move `staged_project` into the workspace. Its id is a timestamp, so ids are never reused."""
        staged_project.rename(self.make_unique_name(staged_project.name))
        staged_project.mark_opened()
        close_databases_in(staged_project.directory)
        return Project(
            staged_project.directory.rename(self._projects_directory / str(time.time_ns() // 1000))
        )

    def make_unique_name(self, name: str) -> str:
        """Return `name`, with a numeric suffix if a project already has it."""
        if not (name := name.strip()):
            raise InvalidParameterError("Give the project a name.")
        existing_names = {summary.name for summary in self.list_projects().projects}
        return next(
            candidate
            for candidate in (name, *(f"{name} ({index + 2})" for index in range(len(existing_names))))
            if candidate not in existing_names
        )

    def delete_project(self, project: Project) -> None:
        """Remove `project`, and the cached thumbnails and features of the images that no other project
        has.
        """
        project_hashes = {file.name for file in project.directory.glob("files/*/*")}
        # Mark it first, so that neither a crash nor an open file leaves a partial project in the listing.
        get_deletion_marker_path(project.directory).touch()
        self._remove_deleted_projects()
        other_project_hashes = {
            file.name
            for summary in self.list_projects().projects
            for file in self._projects_directory.glob(f"{summary.id}/files/*/*")
        }
        DiskCache(self.directory / "cache").evict_images(project_hashes - other_project_hashes)

    def _remove_deleted_projects(self) -> None:
        for marker_path in list(self._projects_directory.glob("[0-9]*.deleted")):
            if _remove_directory(marker_path.with_suffix("")):
                marker_path.unlink(missing_ok=True)

    def remove_stale_files(self) -> None:
        """Remove the files left by killed processes and abandoned uploads."""
        self._remove_deleted_projects()
        for path in [
            path for pattern in _TEMPORARY_PATTERNS for path in self._projects_directory.glob(pattern)
        ]:
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _MAX_TEMPORARY_AGE_SECONDS:
                    shutil.rmtree(to_extended_path(path)) if path.is_dir() else path.unlink()
