"""Format 2 stores vessels, scans and cultures, and the history from which they are derived."""

import sqlite3

from cellqc.storage.migrations.sql_script import run_script

_SCHEMA = """
-- An image as it was added. `folder` is the path that its name is below. Times are on the lab's clock.
CREATE TABLE arrivals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    image INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    batch INTEGER REFERENCES batches ON DELETE CASCADE,
    folder TEXT NOT NULL,
    taken TEXT,
    file_date TEXT NOT NULL,
    -- The key of the plate that its path names, that of the vessel it ends up in, and that vessel's name.
    read_plate TEXT,
    plate TEXT,
    plate_name TEXT,
    -- The well that its path names, once false wells are weeded out.
    read_well TEXT,
    settled INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX arrivals_once ON arrivals (image, folder, coalesce(batch, 0));
CREATE INDEX arrivals_by_batch ON arrivals (batch);
CREATE INDEX arrivals_by_read_plate ON arrivals (read_plate);
CREATE INDEX arrivals_by_plate ON arrivals (plate);
CREATE INDEX arrivals_unsettled ON arrivals (id) WHERE NOT settled;

-- Only added to: a table, a correction, or an action ticked off. An undoing is a change too.
CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    title TEXT NOT NULL,
    note TEXT NOT NULL,
    author TEXT NOT NULL,
    time TEXT NOT NULL,
    undoes INTEGER UNIQUE REFERENCES changes
);
-- What a change says of an image, of a well, or of a whole plate. `after` is the rank of the well's last scan.
CREATE TABLE facts (
    change INTEGER NOT NULL REFERENCES changes,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    image INTEGER,
    plate TEXT,
    well TEXT NOT NULL,
    after REAL
);
CREATE INDEX facts_by_change ON facts (change);
CREATE INDEX facts_by_image ON facts (image);
CREATE INDEX facts_by_plate ON facts (plate);
CREATE INDEX facts_by_key ON facts (key);

-- The next four tables are worked out from those above, a vessel at a time.
CREATE TABLE vessels (
    key TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    flask INTEGER NOT NULL
);
CREATE TABLE scans (
    id INTEGER PRIMARY KEY,
    vessel TEXT NOT NULL REFERENCES vessels ON DELETE CASCADE,
    rank REAL NOT NULL,
    hours REAL,
    label TEXT NOT NULL,
    clock TEXT NOT NULL,
    source TEXT NOT NULL
);
CREATE INDEX scans_by_vessel ON scans (vessel);
CREATE TABLE cultures (
    id INTEGER PRIMARY KEY,
    vessel TEXT NOT NULL REFERENCES vessels ON DELETE CASCADE,
    well TEXT NOT NULL,
    line TEXT NOT NULL,
    passage TEXT NOT NULL,
    operator TEXT NOT NULL,
    seeded TEXT NOT NULL,
    -- The passage that started it, and the change that ended it.
    started_by INTEGER,
    ended_by INTEGER,
    current INTEGER NOT NULL,
    -- Parted by commas: the changes that ticked an action off, and the actions done since its last scan.
    ticks TEXT NOT NULL,
    done TEXT NOT NULL
);
CREATE INDEX cultures_by_vessel ON cultures (vessel);
-- An image with no well has no scan or culture. A copy, or a stain beside a phase image, is not `counted`.
CREATE TABLE placements (
    arrival INTEGER PRIMARY KEY REFERENCES arrivals ON DELETE CASCADE,
    image INTEGER NOT NULL,
    scan INTEGER,
    culture INTEGER,
    well TEXT NOT NULL,
    site INTEGER,
    channel TEXT NOT NULL,
    time TEXT NOT NULL,
    line TEXT NOT NULL,
    passage TEXT NOT NULL,
    operator TEXT NOT NULL,
    counted INTEGER NOT NULL
);
CREATE INDEX placements_by_image ON placements (image);
CREATE INDEX placements_by_culture ON placements (culture, scan, counted, image, operator);

-- The newest row of a line holds. The line "" stands for all that have none.
CREATE TABLE line_limits (
    id INTEGER PRIMARY KEY,
    line TEXT NOT NULL,
    limits TEXT NOT NULL,
    author TEXT NOT NULL,
    time TEXT NOT NULL
);

-- `digest` is of what the record states, and tells whether anything has changed since.
CREATE TABLE signed_records (
    line TEXT NOT NULL,
    passage TEXT NOT NULL,
    version INTEGER NOT NULL,
    approver TEXT NOT NULL,
    time TEXT NOT NULL,
    note TEXT NOT NULL,
    digest TEXT NOT NULL,
    html TEXT NOT NULL,
    PRIMARY KEY (line, passage, version)
);

ALTER TABLE watched ADD time TEXT NOT NULL DEFAULT '';

-- Format 1 kept neither the added folder nor the file's date, but it named a batch after its folder.
INSERT INTO arrivals (image, batch, folder, file_date)
SELECT i.id, b.id, CASE
    WHEN b.id IS NULL OR b.name = 'Uploaded' OR instr(i.name, b.name || '/') = 1 THEN ''
    WHEN b.name = i.name OR instr(i.name, b.name || ' [') = 1 THEN ''
    WHEN b.name LIKE '% (watched, ____-__-__)' THEN substr(b.name, 1, length(b.name) - 22)
    ELSE b.name END, datetime(i.added, 'localtime')
FROM images i LEFT JOIN batches b ON b.id = (SELECT min(batch) FROM results WHERE image = i.id);

-- Reading these takes the names' parser, so they wait here until the images are first placed.
CREATE TABLE waiting_details (image INTEGER PRIMARY KEY, details TEXT NOT NULL);
INSERT INTO waiting_details SELECT id, json_remove(details, '$.group') FROM images
WHERE json_remove(details, '$.group') != '{}';
UPDATE images SET details = json_remove(
    details, '$.plate', '$.well', '$.site', '$.time', '$.line', '$.passage', '$.operator'
) WHERE details != '{}';
"""


def upgrade(connection: sqlite3.Connection) -> None:
    run_script(connection, _SCHEMA)
