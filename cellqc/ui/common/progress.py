"""A progress bar for work of a few seconds that runs in the page's own thread."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from cellqc.core.progress import ProgressCallback

_UPDATE_INTERVAL_SECONDS = 0.3


@contextmanager
def show_progress_bar(initial_text: str = "") -> Iterator[ProgressCallback]:
    """Yield a progress callback. The bar appears at once with `initial_text`, and otherwise after a delay."""
    placeholder, last_update_time = st.empty(), time.monotonic()
    if initial_text:
        placeholder.progress(0, initial_text)

    def report_progress(stage: str, done: int, total: int) -> None:
        nonlocal last_update_time
        if time.monotonic() - last_update_time > _UPDATE_INTERVAL_SECONDS:
            last_update_time = time.monotonic()
            placeholder.progress(done / max(total, 1), f"{stage}: {done:,} of {total:,}")

    try:
        yield report_progress
    finally:
        placeholder.empty()
