import shutil
from pathlib import Path

import pytest

from cellqc.storage.workspace import Workspace


@pytest.fixture
def open_stored_project(workspace_path):
    """Unpack a stored project directly into the workspace. Unlike a restored project, it keeps its jobs."""

    def open_project(release, name):
        archive = Path(__file__).parent / release / f"{name}.cellqc-project"
        shutil.unpack_archive(archive, workspace_path / "projects" / "1", "zip")
        return Workspace().resolve_project()

    return open_project
