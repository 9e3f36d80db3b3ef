"""Exporting a project as one file."""

import re
from datetime import datetime
from typing import Any

from cellqc.core.progress import ProgressCallback
from cellqc.storage.archive import PROJECT_SUFFIX, export_project
from cellqc.storage.project import Project

EXPORT_SUFFIX = PROJECT_SUFFIX
_MAX_NAME_LENGTH = 40


def export_to_workspace(project: Project, progress: ProgressCallback) -> dict[str, Any]:
    """Export `project` to a timestamped file in the workspace's `exports` directory, which outlives the
    project.
    """
    name = re.sub(r"[^\w -]+", "_", project.name)[:_MAX_NAME_LENGTH].strip()
    path = (
        project.workspace_directory / "exports" / f"{name} {datetime.now():%Y-%m-%d %H.%M.%S}{PROJECT_SUFFIX}"
    )
    export_project(project, path, progress)
    return {"path": str(path)}
