"""Zip extraction within the input limits. A member's name never determines its output directory."""

import errno
import hashlib
import os
import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from posixpath import dirname
from zipfile import ZipFile, ZipInfo

from cellqc.core.errors import LimitExceededError, UnreadableImageError, WorkspaceError
from cellqc.io import limits
from cellqc.io.formats import CORRUPT_FILE_MESSAGE
from cellqc.io.source import ImageSource

_SYSTEM_FILE_NAMES = {
    "__macosx",
    "thumbs.db",
    "desktop.ini",
    "$recycle.bin",
    "system volume information",
    "@eadir",
}
_UNPACK_ADVICE = "Unpack it yourself and give the folder."


def is_hidden_or_system_file(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_FILE_NAMES


@dataclass
class ZipExtractor:
    """Extracts one zip and its nested zips, which share one quota of files and bytes."""

    directory: Path
    compressed_bytes: int
    file_count: int = 0
    extracted_bytes: int = 0

    def extract(self, path: Path) -> list[ImageSource]:
        """Extract the zip at `path`, and return a source for each member, named by its path in the zip."""
        try:
            archive = ZipFile(path)
        except Exception as error:
            raise UnreadableImageError(CORRUPT_FILE_MESSAGE) from error
        with archive:
            members = [
                (name, member)
                for member in archive.infolist()
                if not member.filename.endswith(("/", "\\")) and (name := _get_display_name(member))
            ]
            self._reserve_quota([member for _, member in members])
            # The name is a hash of the listing, so the same zip is extracted to the same directory.
            listing = repr([(name, member.CRC, member.file_size) for name, member in members])
            directory = self.directory / hashlib.sha256(listing.encode()).hexdigest()[:16]
            directory.mkdir(parents=True, exist_ok=True)
            required_bytes = sum(member.file_size for _, member in members)
            if required_bytes > shutil.disk_usage(directory).free and not any(directory.iterdir()):
                raise LimitExceededError(
                    f"Unpacking it needs {required_bytes / 1e9:.1f} GB. Free some disk space."
                )
            return _list_empty_directories(archive, directory) + [
                _extract_member(
                    archive, member, name, directory / str(member_index) / _sanitize_file_name(name)
                )
                for member_index, (name, member) in enumerate(members)
            ]

    def _reserve_quota(self, members: list[ZipInfo]) -> None:
        file_count = self.file_count + len(members)
        extracted_bytes = self.extracted_bytes + sum(member.file_size for member in members)
        max_bytes_by_ratio = max(limits.ZIP_RATIO_EXEMPT_BYTES, limits.MAX_ZIP_RATIO * self.compressed_bytes)
        limits.check_limit(limits.MAX_FILES, file_count, "files", "Split it into smaller zips.")
        limits.check_limit(
            min(limits.MAX_EXTRACTED_BYTES, max_bytes_by_ratio),
            extracted_bytes,
            "bytes when unpacked",
            _UNPACK_ADVICE,
        )
        self.file_count, self.extracted_bytes = file_count, extracted_bytes


def _list_empty_directories(archive: ZipFile, output_directory: Path) -> list[ImageSource]:
    """Return a skipped source for each empty directory, since it may be a class that the user meant to
    fill.
    """
    is_directory_by_name = {_get_display_name(member): member.is_dir() for member in archive.infolist()}
    nonempty_directories = {
        str(parent)
        for directory in set(map(dirname, is_directory_by_name))
        for parent in PurePosixPath(directory, "x").parents
    }
    return [
        ImageSource(f"{name}/", output_directory, problem="skipped", reason="The folder is empty.")
        for name, is_directory in is_directory_by_name.items()
        if is_directory and name and name not in nonempty_directories
    ]


def _get_display_name(member: ZipInfo) -> str:
    """Return the member's path without "." and "..", or "" for a hidden or system file."""
    parts = [part for part in re.split(r"[/\\]", member.filename) if part not in ("", ".", "..")]
    return "" if any(map(is_hidden_or_system_file, parts)) else "/".join(parts)


def _sanitize_file_name(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", PurePosixPath(name).name, flags=re.ASCII)[-40:]


def _extract_member(archive: ZipFile, member: ZipInfo, name: str, output_path: Path) -> ImageSource:
    if member.flag_bits & 1:
        return ImageSource(
            name, output_path, problem="unreadable", reason=f"The zip has a password. {_UNPACK_ADVICE}"
        )
    if output_path.is_file() and output_path.stat().st_size == member.file_size:
        return ImageSource(name, output_path)
    output_path.parent.mkdir(exist_ok=True)
    try:
        with archive.open(member) as member_file, output_path.open("wb") as file:
            shutil.copyfileobj(member_file, file)
    except NotImplementedError:
        return ImageSource(
            name, output_path, problem="unreadable", reason=f"Its compression is unusual. {_UNPACK_ADVICE}"
        )
    except Exception as error:
        output_path.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise WorkspaceError("The disk filled up while a zip was unpacked. Free some space.") from error
        return ImageSource(name, output_path, problem="unreadable", reason=CORRUPT_FILE_MESSAGE)
    with suppress(
        OverflowError, ValueError, OSError
    ):  # The modification time may be the only acquisition date.
        os.utime(output_path, (time.time(), time.mktime((*member.date_time, 0, 0, -1))))
    return ImageSource(name, output_path)
