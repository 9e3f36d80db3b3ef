"""Export and restore of a project as one zip, which holds its database and its content-addressed files."""

import re
import shutil
import sqlite3
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from cellqc.core.errors import LimitExceededError, WorkspaceError
from cellqc.core.filesystem import ZIP_ERRORS, compute_file_hash, write_atomically
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.storage.project import DATABASE_NAME, Project
from cellqc.storage.workspace import Workspace

PROJECT_SUFFIX = ".cellqc-project"
_FILE_MEMBER_PATTERN = re.compile(r"files/[0-9a-f]{2}/[0-9a-f]{64}")
_MAX_COMPRESSION_RATIO = 500


def export_project(project: Project, path: Path, progress: ProgressCallback = ignore_progress) -> None:
    """Write a consistent snapshot of `project` to `path`, even during concurrent writes."""
    with (
        write_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", strict_timestamps=False) as archive,
    ):
        with TemporaryDirectory(dir=path.parent) as directory:
            project.database.query("VACUUM INTO ?", (str(Path(directory, DATABASE_NAME)),))
            archive.write(Path(directory, DATABASE_NAME), DATABASE_NAME, zipfile.ZIP_DEFLATED)
        file_paths = sorted(project.directory.glob("files/*/[!.]*"))
        for index, file_path in enumerate(file_paths):
            progress("Packing the project", index, len(file_paths))
            archive.write(file_path, file_path.relative_to(project.directory).as_posix())


def restore_project(
    workspace: Workspace, path: Path, progress: ProgressCallback = ignore_progress
) -> Project:
    """Add the export at `path` as a new project. No existing project is changed."""
    with workspace.create_staging_directory() as directory:
        try:
            with zipfile.ZipFile(path) as archive:
                _extract_members(archive, directory, path.stat().st_size, progress)
            project = Project(directory)
            referenced_hashes = project.database.query(
                "SELECT content FROM images UNION SELECT partner FROM images UNION SELECT content FROM models"
            )
            if not all(
                project.get_file_path(content_hash).exists()
                for (content_hash,) in referenced_hashes
                if content_hash
            ):
                raise zipfile.BadZipFile("A file is missing.")
            # Job arguments hold paths on the exporting computer.
            project.database.execute("DELETE FROM jobs")
            return workspace.commit_staged_project(project)
        except (*ZIP_ERRORS, sqlite3.Error) as error:
            raise WorkspaceError(
                f"{path.name} is not a CellQC project, or is damaged or cut short. Export it again."
            ) from error


def _extract_members(
    archive: zipfile.ZipFile, directory: Path, archive_bytes: int, progress: ProgressCallback
) -> None:
    members = [
        archive.getinfo(DATABASE_NAME),
        *(member for member in archive.infolist() if _FILE_MEMBER_PATTERN.fullmatch(member.filename)),
    ]
    required_bytes = sum(member.file_size for member in members)
    if required_bytes > min(shutil.disk_usage(directory).free, _MAX_COMPRESSION_RATIO * archive_bytes):
        raise LimitExceededError(
            f"The project unpacks to {required_bytes / 1e9:,.1f} GB, which is more than there is room for."
        )
    for index, member in enumerate(members):
        progress("Unpacking the project", index, len(members))
        extracted_path = Path(archive.extract(member, directory))
        if index and compute_file_hash(extracted_path) != extracted_path.name:
            raise zipfile.BadZipFile("A file has changed.")
