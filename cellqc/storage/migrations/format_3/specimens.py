"""The tables of specimen membership. They start empty, so every image starts as a specimen by itself."""

import sqlite3

from cellqc.storage.migrations.sql_script import run_script

_SCHEMA = """
-- The images that have been searched for overlaps, with the features and load settings that `version` identifies.
CREATE TABLE registered_images (
    image INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE,
    version TEXT NOT NULL,
    -- NULL if the file is unreadable.
    height INTEGER,
    width INTEGER
);

-- The registered images that can be in a mosaic: all but crops and unreadable files.
CREATE TABLE registered_fields (
    image INTEGER PRIMARY KEY REFERENCES registered_images ON DELETE CASCADE,
    fingerprint TEXT NOT NULL,
    pixel_size_um REAL,
    well TEXT,
    channel TEXT,
    time_point TEXT,
    clock_hours REAL,
    frame_plate TEXT NOT NULL,
    frame_path TEXT NOT NULL,
    stage_x_um REAL,
    stage_y_um REAL,
    nominal_pixel_size_um REAL
);

-- Overlaps that pixels verify. The top left corner of `second` is at (x, y) in `first`.
CREATE TABLE field_links (
    first INTEGER NOT NULL REFERENCES registered_fields ON DELETE CASCADE,
    second INTEGER NOT NULL REFERENCES registered_fields ON DELETE CASCADE,
    x REAL NOT NULL,
    y REAL NOT NULL,
    correlation REAL NOT NULL,
    PRIMARY KEY (first, second)
);
CREATE INDEX field_links_by_second ON field_links (second);

-- Append-only. An attachment links `image` to `other`, at no offset if they do not overlap.
CREATE TABLE specimen_corrections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL CHECK (kind IN ('detach', 'attach', 'undo')),
    image INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    other INTEGER REFERENCES images ON DELETE CASCADE,
    x REAL,
    y REAL,
    correlation REAL,
    undoes INTEGER REFERENCES specimen_corrections ON DELETE CASCADE,
    author TEXT NOT NULL,
    time TEXT NOT NULL
);

-- Derived from the tables above. `mosaic` is the smallest image id of a layout of several images.
CREATE TABLE mosaic_members (
    image INTEGER PRIMARY KEY REFERENCES registered_fields ON DELETE CASCADE,
    mosaic INTEGER NOT NULL,
    position INTEGER NOT NULL,
    x INTEGER NOT NULL,
    y INTEGER NOT NULL,
    is_repeat INTEGER NOT NULL,
    is_registered INTEGER NOT NULL
);
CREATE INDEX mosaic_members_by_mosaic ON mosaic_members (mosaic, position);
"""


def upgrade(connection: sqlite3.Connection) -> None:
    run_script(connection, _SCHEMA)
