"""The defaults that environment variables override."""

import getpass
import os
from pathlib import Path

import platformdirs


def get_workspace_directory() -> Path:
    """Return CELLQC_WORKSPACE, or else the user's data directory. It may not exist yet."""
    return (
        Path(os.environ.get("CELLQC_WORKSPACE") or platformdirs.user_data_dir("cellqc"))
        .expanduser()
        .absolute()
    )


def get_default_author() -> str:
    """Return the acting user of commands and of `cellqc.api`: CELLQC_AUTHOR, or else the login name."""
    return os.environ.get("CELLQC_AUTHOR", "").strip() or getpass.getuser()
