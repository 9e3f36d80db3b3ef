"""Format 2 identifies a job's handler by its kind, and stores the results of studies as records."""

import sqlite3

from cellqc.storage.migrations.sql_script import run_script

_SCHEMA = """
ALTER TABLE jobs ADD error TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD dismissed INTEGER NOT NULL DEFAULT 0;
UPDATE jobs SET error = coalesce(json_extract(result, '$'), ''), result = 'null' WHERE state = 'failed';
UPDATE jobs SET dismissed = 1 WHERE id IN (SELECT value FROM project, json_each(settings, '$.dismissed'));
UPDATE jobs SET kind = 'regrade' WHERE target LIKE '%:regrade_batch';
UPDATE jobs SET kind = 'demo' WHERE target LIKE '%:fill_demo';
ALTER TABLE jobs DROP target;
INSERT INTO records (kind, name, created, body)
SELECT kind, kind, strftime('%Y-%m-%dT%H:%M:%S+00:00', started, 'unixepoch'), result FROM jobs
WHERE kind IN ('audit', 'curves', 'separation') AND state = 'done' ORDER BY id;
"""


def upgrade(connection: sqlite3.Connection) -> None:
    run_script(connection, _SCHEMA)
