"""Imports the other pages' modules while the server is idle, so that the first visit to each page is fast."""

import gc
import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pkgutil import walk_packages

from cellqc import ui

# The slowest libraries are imported separately, since a page run blocks until the current import ends.
_LIBRARIES = (
    *("pandas", "pyarrow", "scipy.stats", "sklearn.base", "sklearn.linear_model", "sklearn.cluster"),
    *("cellqc.estimators.kernel_ridge", "numba", "plotly.graph_objects"),
)
_IDLE_SECONDS = 0.5

_logger = logging.getLogger(__name__)


def _preload_module(name: str) -> None:
    try:
        import_module(name)
    except Exception:
        _logger.exception("Preloading module %s failed", name)


class _Preloader:
    """Imports modules only between page runs: concurrent imports can see a partially initialized package."""

    def __init__(self) -> None:
        self._lock, self._running_page_count, self._last_page_end_time = threading.Lock(), 0, math.inf

    def start(self) -> None:
        threading.Thread(target=self._import_modules, daemon=True).start()

    @contextmanager
    def pause(self) -> Iterator[None]:
        with self._lock:
            self._running_page_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._running_page_count, self._last_page_end_time = (
                    self._running_page_count - 1,
                    time.monotonic(),
                )

    def _import_modules(self) -> None:
        pending_modules = [
            *_LIBRARIES,
            *(module.name for module in walk_packages(ui.__path__, f"{ui.__name__}.")),
        ]
        while pending_modules:
            time.sleep(0.02)
            with self._lock:
                if (
                    not self._running_page_count
                    and time.monotonic() - self._last_page_end_time > _IDLE_SECONDS
                ):
                    _preload_module(pending_modules.pop(0))
        # Otherwise each full garbage collection traverses all the libraries' objects.
        gc.freeze()


PRELOADER = _Preloader()
