"""The application log: one size-limited file in the workspace, shared by the dashboard, commands and jobs.

Only entry points call `configure_logging`. Importing the library configures nothing.
"""

import logging
from contextlib import suppress

from cellqc.core.environment import get_workspace_directory
from cellqc.core.errors import CellQCError

LOG_FILE_NAME = "cellqc.log"
MAX_LOG_BYTES = 2_000_000


class WorkspaceLogHandler(logging.Handler):
    """Append to the workspace's log file, and rotate it to `cellqc.log.1` above `MAX_LOG_BYTES`.

    `RotatingFileHandler` keeps its file open, so on Windows no other process could rotate it. This handler
    opens the file for each record. It never creates the workspace.
    """

    def emit(self, record: logging.LogRecord) -> None:
        path = get_workspace_directory() / LOG_FILE_NAME
        # If another process has the file open, a later record rotates it.
        with suppress(OSError):
            if path.stat().st_size > MAX_LOG_BYTES:
                path.replace(path.with_name(f"{LOG_FILE_NAME}.1"))
        try:
            # A missing workspace or a full disk must not fail the operation that is being logged.
            with suppress(OSError), path.open("ab") as log_file:
                log_file.write(f"{self.format(record)}\n".encode(errors="backslashreplace"))
        except Exception:
            self.handleError(record)


_HANDLER = WorkspaceLogHandler()
_HANDLER.setFormatter(logging.Formatter("%(asctime)s %(levelname)s [%(process)d] %(name)s: %(message)s"))


def configure_logging(*library_logger_names: str) -> None:
    """Send CellQC's records from INFO up, and those of the named loggers, to the log file. It is idempotent."""
    logging.getLogger("cellqc").setLevel(logging.INFO)
    for name in ("cellqc", *library_logger_names):
        logging.getLogger(name).addHandler(_HANDLER)


def log_error(logger: logging.Logger, operation: str, error: Exception) -> None:
    """Log a `CellQCError` as a one-line warning, and any other `error` with its traceback."""
    if isinstance(error, CellQCError):
        logger.warning("%s failed: %r", operation, error)
    else:
        logger.error("%s failed", operation, exc_info=error)
