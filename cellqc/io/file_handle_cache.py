"""A cache of open files with many fields. Parsing the headers once per field would take quadratic time."""

import atexit
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from cellqc.io.stack import ImageStack

_MIN_CACHED_FIELD_COUNT = 50
# Short, since Windows cannot move or delete an open file.
_IDLE_TIMEOUT_SECONDS = 5
_MAX_IDLE_HANDLES = 8


class _IdleHandle(NamedTuple):
    key: tuple[Path, int, int, int]
    stacks: list[ImageStack]
    exit_stack: ExitStack
    timer: threading.Timer


# Oldest first. A thread removes a handle while it reads, so no handle is shared.
_idle_handles: list[_IdleHandle] = []
_lock = threading.Lock()


@contextmanager
def open_cached_stacks(
    path: Path, reader_version: int, opener: Callable[[Path, int], AbstractContextManager[list[ImageStack]]]
) -> Iterator[list[ImageStack]]:
    file_stat = path.stat()
    key = (path, reader_version, file_stat.st_size, file_stat.st_mtime_ns)
    cached_handle = _pop_handle(lambda handle: handle.key == key)
    with cached_handle.exit_stack if cached_handle else ExitStack() as exit_stack:
        stacks = (
            cached_handle.stacks if cached_handle else exit_stack.enter_context(opener(path, reader_version))
        )
        yield stacks
        if sum(stack.field_count for stack in stacks) >= _MIN_CACHED_FIELD_COUNT:
            _cache_handle(key, stacks, exit_stack.pop_all())


def _pop_handle(predicate: Callable[[_IdleHandle], bool]) -> _IdleHandle | None:
    with _lock:
        index = next((index for index, handle in enumerate(_idle_handles) if predicate(handle)), None)
        if index is None:
            return None
        _idle_handles[index].timer.cancel()
        return _idle_handles.pop(index)


def _close_handles(predicate: Callable[[_IdleHandle], bool]) -> None:
    while handle := _pop_handle(predicate):
        handle.exit_stack.close()


def _cache_handle(key: tuple[Path, int, int, int], stacks: list[ImageStack], exit_stack: ExitStack) -> None:
    timer = threading.Timer(
        _IDLE_TIMEOUT_SECONDS, _close_handles, [lambda handle: handle.exit_stack is exit_stack]
    )
    timer.daemon = True
    with _lock:
        _idle_handles.append(_IdleHandle(key, stacks, exit_stack, timer))
    timer.start()
    _close_handles(lambda _: len(_idle_handles) > _MAX_IDLE_HANDLES)


atexit.register(_close_handles, lambda _: True)
