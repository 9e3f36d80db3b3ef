"""Atomic file writes, and reads of files that may have been removed."""

import hashlib
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cellqc.core.errors import UnreadableImageError

_EXTENDED_PATH_PREFIX = "\\\\?\\"
FILE_CHANGED_MESSAGE = "The file changed while it was being read. Try again once it is saved."
# The exceptions that reading a corrupt zip, or one with unexpected members, can raise.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, LookupError, ValueError, TypeError, EOFError, RuntimeError)


@contextmanager
def translate_read_errors() -> Iterator[None]:
    """Convert an `OSError` to an `UnreadableImageError`, so that a missing file fails one image and not
    its batch.
    """
    try:
        yield
    except OSError as error:
        raise UnreadableImageError(
            f"The file cannot be opened ({error.strerror}). If its folder moved or its disk was unplugged, "
            "reconnect it and try again."
        ) from error


def to_extended_path(path: Path) -> Path:
    """Return `path` in the extended-length form, which lifts the Windows limit of 260 characters."""
    absolute_path = os.path.abspath(path)  # noqa: PTH100
    if os.name != "nt" or absolute_path.startswith(_EXTENDED_PATH_PREFIX):
        return path
    return Path(
        _EXTENDED_PATH_PREFIX
        + (f"UNC{absolute_path[1:]}" if absolute_path.startswith("\\\\") else absolute_path)
    )


def create_temporary_path(directory: Path) -> Path:
    """Return a unique hidden path in `directory`. Its name is short, since Windows limits paths to 260
    characters.
    """
    return directory / f".{secrets.token_hex(6)}.partial"


@contextmanager
def write_atomically(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block succeeds."""
    path = path.resolve() if path.is_symlink() else path
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = create_temporary_path(path.parent)
    try:
        yield temporary_path
        if durable:
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            with suppress(OSError):  # `path` does not exist yet, or its file system has no permissions.
                shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def compute_file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
