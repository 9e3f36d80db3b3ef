"""A disk cache of computed bytes, keyed by all of their inputs. It is safe to delete."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from cellqc.core.errors import InvalidParameterError
from cellqc.core.filesystem import write_atomically

DEFAULT_SIZE_GB = 10
# The expected number of size checks while the cache fills, and the fraction of the limit left by an eviction.
_SIZE_CHECKS_PER_FILL, _TRIM_TARGET_FRACTION = 50, 0.9
_DISK_BLOCK_BYTES = 4096
_IMAGE_PREFIX_LENGTH = 16


def build_cache_key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def build_image_cache_key(content_hash: str, *parts: Any) -> str:
    """Return the key of a value derived from the file with `content_hash`. `DiskCache.evict_images`
    matches its prefix.
    """
    return f"{content_hash[:_IMAGE_PREFIX_LENGTH]}-{build_cache_key(content_hash, *parts)[:40]}"


class DiskCache:
    """A size-limited cache that evicts the least recently used entries."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        try:
            self.max_bytes = max(1, int(float(os.environ.get("CELLQC_CACHE_GB") or DEFAULT_SIZE_GB) * 1e9))
        except (ValueError, OverflowError):
            raise InvalidParameterError(
                "CELLQC_CACHE_GB must be a number of gigabytes, such as 20."
            ) from None

    def get(self, key: str) -> bytes | None:
        try:
            entry_bytes = self._get_entry_path(key).read_bytes()
        except (FileNotFoundError, PermissionError):  # Windows refuses a file while it is being replaced.
            return None
        with suppress(OSError):
            os.utime(self._get_entry_path(key))
        # Entries are not synced to disk, so one truncated by a power failure must be a cache miss.
        return entry_bytes[32:] if hashlib.sha256(entry_bytes[32:]).digest() == entry_bytes[:32] else None

    def put(self, key: str, value: bytes) -> None:
        # Windows will not replace an entry that another process is reading, which has the same bytes anyway.
        with (
            suppress(PermissionError),
            write_atomically(self._get_entry_path(key), durable=False) as temporary_path,
        ):
            temporary_path.write_bytes(hashlib.sha256(value).digest() + value)
        # The key's hash is a uniform random number, so processes split the size checks without a shared
        # counter.
        uniform_draw = int(build_cache_key(key)[:8], 16) / 16**8
        if uniform_draw * self.max_bytes < _SIZE_CHECKS_PER_FILL * max(len(value), _DISK_BLOCK_BYTES):
            self.evict_to_limit()

    def evict_to_limit(self) -> None:
        entries = []
        for entry in self._iter_entries():
            with suppress(OSError):
                entries.append(
                    (entry.stat().st_mtime, max(entry.stat().st_size, _DISK_BLOCK_BYTES), entry.path)
                )
        if (total_bytes := sum(size for _, size, _ in entries)) <= self.max_bytes:
            return
        for _, size, path in sorted(entries):
            if total_bytes <= _TRIM_TARGET_FRACTION * self.max_bytes:
                break
            with suppress(OSError):
                Path(path).unlink()
                total_bytes -= size

    def evict_images(self, content_hashes: Iterable[str]) -> None:
        """Remove the entries derived from the files with `content_hashes`, and all that have no image
        prefix.
        """
        image_prefixes = {content_hash[:_IMAGE_PREFIX_LENGTH] for content_hash in content_hashes}
        for entry in self._iter_entries():
            image_prefix, separator, _ = entry.name.partition("-")
            if image_prefix in image_prefixes or not separator:
                with suppress(OSError):
                    Path(entry).unlink()

    def _iter_entries(self) -> Iterator[os.DirEntry]:
        for directory in self.directory.glob("??"):
            with suppress(OSError), os.scandir(directory) as entries:
                yield from [entry for entry in entries if not entry.name.startswith(".")]

    def _get_entry_path(self, key: str) -> Path:
        return self.directory / key[:2] / key
