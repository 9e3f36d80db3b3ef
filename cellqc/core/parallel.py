"""Parallel execution over cores."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TypeVar

import cv2
from joblib import Parallel, cpu_count, delayed, parallel_config
from joblib.parallel import ThreadingBackend, get_active_backend
from threadpoolctl import threadpool_limits

from cellqc.core.progress import ProgressCallback, ignore_progress

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each worker holds a decoded image, so more workers would exhaust a laptop's memory.
MAX_WORKERS = 8


def map_parallel(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    stage: str = "",
    progress: ProgressCallback = ignore_progress,
) -> Iterator[Result]:
    """Yield `function(item)` in order, a few items ahead of the caller.

    Threads do the work, since the heavy libraries release the GIL. Under a joblib cluster backend the
    same call runs on the cluster, so `function` must pickle.
    """
    progress(stage, 0, len(items))
    worker_count = max(1, min(cpu_count(), MAX_WORKERS, len(items)))
    with _limit_library_threads() if worker_count > 1 else nullcontext():
        parallel = Parallel(n_jobs=worker_count, prefer="threads", return_as="generator", batch_size=1)
        for completed_count, result in enumerate(parallel(delayed(function)(item) for item in items), 1):
            yield result
            progress(stage, completed_count, len(items))


def use_process_backend(enabled: bool = True) -> AbstractContextManager:
    """Use processes instead of threads, for GIL-bound work. A backend that is already configured is kept."""
    is_threading_backend = isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend)
    return parallel_config("loky") if enabled and is_threading_backend else nullcontext()


@cache
def limit_blas_threads() -> None:
    """Limit BLAS to one thread for the rest of the process. On a busy machine, threads slow small products
    down.
    """
    # NumPy and SciPy each bundle a BLAS library, which must be loaded before it can be limited.
    import scipy.linalg  # noqa: F401

    threadpool_limits(1, "blas")


@contextmanager
def _limit_library_threads() -> Iterator[None]:
    """Limit OpenCV, BLAS and OpenMP to one thread, since the workers already occupy all cores."""
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        # A negative count restores OpenCV's default.
        cv2.setNumThreads(-1)
