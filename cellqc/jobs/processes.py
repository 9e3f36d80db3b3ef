"""Starting a process that outlives the console it was started from."""

import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path


def start_detached_process(
    arguments: Sequence[str | Path], log_path: Path, stdin: int = subprocess.DEVNULL
) -> subprocess.Popen:
    """Run Python with `arguments`, and redirect its stdout and stderr to `log_path`."""
    log_path.parent.mkdir(exist_ok=True)
    with log_path.open("wb") as log_file:
        command = [sys.executable, "-P", *arguments]
        start_process = partial(subprocess.Popen, command, stdin=stdin, stdout=log_file, stderr=log_file)
        if sys.platform != "win32":
            return start_process(start_new_session=True)
        # A hidden console of its own. With none at all, a virtual environment's launcher would open a window.
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        try:
            # Launchers and terminals terminate every process in their job object when they close.
            return start_process(creationflags=flags | subprocess.CREATE_BREAKAWAY_FROM_JOB)
        except PermissionError:  # The job object forbids breakaway.
            return start_process(creationflags=flags)
