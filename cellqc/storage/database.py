"""A project's SQLite file: its schema, its version and its connections."""

import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cellqc.core.errors import WorkspaceError
from cellqc.core.filesystem import write_atomically
from cellqc.storage.disks import is_on_network
from cellqc.storage.migrations import MIGRATIONS

_open_databases: weakref.WeakSet["Database"] = weakref.WeakSet()
_open_databases_lock = threading.Lock()


def get_deletion_marker_path(directory: Path) -> Path:
    """Return the path of the file that marks the project in `directory` as deleted.

    On Windows, open files can delay the removal of the directory itself.
    """
    return directory.with_name(f"{directory.name}.deleted")


def close_databases_in(directory: Path) -> None:
    """Close this thread's connections to every database in `directory`, so that Windows can move or remove
    it.
    """
    with _open_databases_lock:
        databases = list(_open_databases)
    for database in databases:
        if database.path.is_relative_to(directory):
            database.close()


class Database:
    """An SQLite file with one connection per thread. Any number of processes may share it.

    Opening it migrates it to the current format, unless it is `read_only`.
    """

    def __init__(self, path: Path, read_only: bool = False) -> None:
        self.path = path
        self._read_only = read_only
        self._thread_local = threading.local()
        self._deletion_marker_path = get_deletion_marker_path(path.parent)
        with _open_databases_lock:
            _open_databases.add(self)
        if not read_only:
            self._migrate()

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[sqlite3.Row]:
        with self._translate_errors():
            return self._get_connection().execute(sql, parameters).fetchall()

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> int:
        """Execute one statement in a transaction, and return the id of the inserted row."""
        with self.transaction() as connection:
            return connection.execute(sql, parameters).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Run the block atomically. A nested transaction joins the outer one."""
        with self._translate_errors():
            connection = self._get_connection()
            if connection.in_transaction:
                yield connection
                return
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                yield connection

    def close(self) -> None:
        """Close this thread's connection."""
        if connection := vars(self._thread_local).pop("connection", None):
            connection.close()

    def _get_connection(self) -> sqlite3.Connection:
        # SQLite would keep writing to a deleted file, or create an empty one at its path.
        if not self.path.exists() or self._deletion_marker_path.exists():
            self.close()
            raise WorkspaceError("This project has been deleted, or its disk is not connected.")
        if not hasattr(self._thread_local, "connection"):
            connection = sqlite3.connect(self.path, timeout=60, isolation_level=None)
            connection.row_factory = sqlite3.Row
            connection.execute("PRAGMA foreign_keys = ON")
            # A restored project is untrusted input.
            connection.execute("PRAGMA trusted_schema = OFF")
            # Unlike a file opened with mode=ro, this still lets SQLite recover from a crash.
            connection.execute(f"PRAGMA query_only = {int(self._read_only)}")
            self._thread_local.connection = connection
        return self._thread_local.connection

    def get_format(self) -> int:
        """Return the stored format. Raise `WorkspaceError` if it is from a newer release."""
        version = self.query("PRAGMA user_version")[0][0]
        if version > max(MIGRATIONS):
            raise WorkspaceError(
                f"The project in {self.path.parent} was saved by a newer CellQC. Upgrade CellQC to open it."
            )
        return version

    def _migrate(self) -> None:
        # A write-ahead log needs shared memory, which a network file system does not provide.
        journal_mode = "delete" if is_on_network(self.path.parent.parent) else "wal"
        if self.get_format() == max(MIGRATIONS) and self.query("PRAGMA journal_mode")[0][0] == journal_mode:
            return
        from filelock import FileLock

        with FileLock(self.path.with_suffix(".lock")), self._translate_errors():
            stored_format = self.get_format()
            if 0 < stored_format < max(MIGRATIONS):
                with write_atomically(
                    self.path.parent / "backups" / f"format-{stored_format}.sqlite"
                ) as temporary_path:
                    self.query("VACUUM INTO ?", (str(temporary_path),))
            self.query(f"PRAGMA journal_mode = {journal_mode}")
            for next_format in range(stored_format + 1, max(MIGRATIONS) + 1):
                with self.transaction() as connection:
                    for step in MIGRATIONS[next_format]:
                        step(connection)
                    connection.execute(f"PRAGMA user_version = {next_format}")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if not getattr(error, "sqlite_errorname", "").startswith(_ENVIRONMENT_ERROR_CODES):
                raise
            raise WorkspaceError(
                f"The project in {self.path.parent} cannot be used: {error}. Check that its disk is connected "
                "and has free space, then try again. Work saved before this is kept."
            ) from error


_ENVIRONMENT_ERROR_CODES = tuple(
    f"SQLITE_{error_name}"
    for error_name in ("FULL", "IOERR", "CANTOPEN", "READONLY", "BUSY", "CORRUPT", "NOTADB")
)
