"""Imports that are pending until a user selects the nuclear and protein channels.

Each is stored under `upload_key`, which identifies the upload widget that received it.
"""

from pathlib import Path

from cellqc.services.writes import write_service
from cellqc.storage.project import Project


def get_pending_imports(project: Project) -> dict[str, Path]:
    """Return the path of each pending import, by upload key."""
    return {upload_key: Path(path) for upload_key, path in project.settings.awaiting_channels.items()}


@write_service
def set_pending_import(project: Project, upload_key: str, path: Path | None, author: str) -> None:
    """Make `path` the pending import of `upload_key`. None clears it, and leaves its files."""
    with project.database.transaction():
        paths = {key: value for key, value in project.settings.awaiting_channels.items() if key != upload_key}
        project.update_settings(awaiting_channels=paths | ({upload_key: str(path)} if path else {}))


@write_service
def discard_pending_import(project: Project, upload_key: str, author: str) -> None:
    """Clear a pending import and delete its uploaded files. Files that were given by path are kept."""
    if path := get_pending_imports(project).get(upload_key):
        set_pending_import(project, upload_key, None, author)
        project.discard_uploads([path])
