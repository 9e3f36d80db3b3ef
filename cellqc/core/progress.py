"""Progress reporting for long-running work."""

from collections.abc import Callable

# Called with (stage, done, total). It may raise `JobCanceledError` to stop the work.
ProgressCallback = Callable[[str, int, int], None]


def ignore_progress(stage: str, done: int, total: int) -> None:
    """The default `ProgressCallback`, which does nothing."""
