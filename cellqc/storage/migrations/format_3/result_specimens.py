"""A result names and describes the specimen whose grade it has."""

import sqlite3

from cellqc.storage.migrations.sql_script import run_script

_SCHEMA = """
ALTER TABLE results ADD specimen TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD field_count INTEGER NOT NULL DEFAULT 1;
ALTER TABLE results ADD description TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD findings TEXT NOT NULL DEFAULT '[]';
ALTER TABLE results ADD layout_key TEXT NOT NULL DEFAULT '';
-- A batch that was graded field by field has no entry, so it costs nothing to search for mosaics.
CREATE INDEX results_by_specimen ON results (batch, field_count, image, layout_key) WHERE layout_key != '';
"""


def upgrade(connection: sqlite3.Connection) -> None:
    run_script(connection, _SCHEMA)
