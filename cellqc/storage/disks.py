"""Checks that a directory is safe for a workspace."""

import os
import re
from functools import cache
from pathlib import Path

import psutil

from cellqc.core.errors import WorkspaceError

_SYNCED_DIRECTORY_PATTERN = re.compile(
    r"(OneDrive|Dropbox|Nextcloud|ownCloud|SynologyDrive)( - .+| \(.+\))?|.+ Dropbox|Google ?Drive|My Drive"
    r"|Shared drives|iCloud ?Drive|Mobile Documents|CloudStorage|Box Sync",
    re.IGNORECASE,
)
_SYNC_MARKERS = (".stfolder", ".dropbox.cache")
_NETWORK_FILESYSTEM_PATTERN = re.compile(
    r"nfs\d?|cifs|smb\w*|afpfs|webdav|davfs|9p|lustre|gpfs|beegfs|ceph|fuse\.sshfs"
)
# Windows allows 260 characters, and the deepest path that CellQC makes in a workspace adds 130.
_MAX_WINDOWS_PATH_LENGTH = 125
_RELOCATION_ADVICE = (
    "Move it to a folder on this computer's own disk, and set CELLQC_WORKSPACE to that folder."
)


def check_workspace(directory: Path) -> None:
    """Raise `WorkspaceError` if `directory` is synced to a cloud service, or its path is too long for
    Windows.
    """
    resolved_path = Path(os.path.realpath(directory))
    if os.name == "nt" and len(str(directory)) > _MAX_WINDOWS_PATH_LENGTH:
        raise WorkspaceError(
            f"The workspace's path ({directory}) is over {_MAX_WINDOWS_PATH_LENGTH} characters long, so the files in it "
            "would pass the limit of Windows. Move it, and set CELLQC_WORKSPACE to the shorter path."
        )
    for ancestor in resolved_path, *resolved_path.parents:
        if _SYNCED_DIRECTORY_PATTERN.fullmatch(ancestor.name) or any(
            os.path.lexists(ancestor / marker_name) for marker_name in _SYNC_MARKERS
        ):
            raise WorkspaceError(
                f"The workspace ({directory}) is inside {ancestor.name}, which a sync program copies. Such a program "
                f"can damage a project while it is in use. {_RELOCATION_ADVICE} Exports are safe in a synced folder."
            )


@cache
def is_on_network(directory: Path) -> bool:
    # Windows resolves a mapped drive letter to its UNC path.
    resolved_path = Path(os.path.realpath(directory))
    if os.name == "nt":
        return resolved_path.drive.startswith("\\\\") and not resolved_path.drive.endswith(":")
    partitions = [
        partition
        for partition in psutil.disk_partitions(all=True)
        if resolved_path.is_relative_to(partition.mountpoint)
    ]
    innermost_partition = max(
        reversed(partitions), key=lambda partition: len(partition.mountpoint), default=None
    )
    return bool(innermost_partition and _NETWORK_FILESYSTEM_PATTERN.fullmatch(innermost_partition.fstype))
