"""Format 2 stores the shortlist of colonies to pick."""

import sqlite3

from cellqc.storage.migrations.sql_script import run_script

_SCHEMA = """
CREATE TABLE shortlist (
    id INTEGER PRIMARY KEY,
    image INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    x INTEGER NOT NULL,
    y INTEGER NOT NULL,
    listed INTEGER NOT NULL,
    author TEXT NOT NULL,
    time TEXT NOT NULL
);
CREATE INDEX shortlist_by_image ON shortlist (image);
"""


def upgrade(connection: sqlite3.Connection) -> None:
    run_script(connection, _SCHEMA)
