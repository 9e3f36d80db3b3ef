"""Results go to standard output; progress and notes go to standard error."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cellqc.core.progress import ProgressCallback


def print_note(message: str) -> None:
    print(message, file=sys.stderr)


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


@contextmanager
def show_progress_bar() -> Iterator[ProgressCallback]:
    from rich import progress
    from rich.console import Console

    columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
    with progress.Progress(*columns, progress.MofNCompleteColumn(), console=Console(stderr=True)) as display:
        task_by_stage: dict[str, progress.TaskID] = {}

        def report_progress(stage: str, done: int, total: int) -> None:
            if stage not in task_by_stage:
                task_by_stage[stage] = display.add_task(stage)
            display.update(task_by_stage[stage], completed=done, total=total)

        yield report_progress
