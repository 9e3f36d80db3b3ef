"""The steps that take a project's database from each format to the next.

To add a format, append its steps to `MIGRATIONS`. Released steps never change.
"""

import sqlite3
from collections.abc import Callable
from pathlib import Path

from cellqc.storage.migrations.format_2 import (
    classes,
    comparisons,
    cultures,
    jobs,
    labeling_sessions,
    measurements,
    pixel_classifiers,
    results,
    shortlist,
)
from cellqc.storage.migrations.format_3 import queued_labels, result_specimens, specimens
from cellqc.storage.migrations.sql_script import run_script


def _create_format_1(connection: sqlite3.Connection) -> None:
    run_script(connection, Path(__file__).with_name("format_1.sql").read_text(encoding="utf-8"))


# By the format that they produce. A format's steps run in this order, in one transaction.
MIGRATIONS: dict[int, list[Callable[[sqlite3.Connection], None]]] = {
    1: [_create_format_1],
    2: [
        jobs.upgrade,
        classes.upgrade,
        comparisons.upgrade,
        cultures.upgrade,
        labeling_sessions.upgrade,
        measurements.upgrade,
        pixel_classifiers.upgrade,
        results.upgrade,
        shortlist.upgrade,
    ],
    3: [result_specimens.upgrade, specimens.upgrade, queued_labels.upgrade],
}
