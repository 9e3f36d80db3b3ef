"""Format 2 stores annotations, and the pixel classifiers that are trained on them."""

import sqlite3

from cellqc.storage.migrations.sql_script import run_script

_SCHEMA = """
CREATE TABLE map_classes (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    removed INTEGER NOT NULL DEFAULT 0
);
INSERT INTO map_classes (name, role)
VALUES ('ground', 'ground'), ('colony', 'colony'), ('differentiated', 'differentiated'), ('feeders', 'feeder');

CREATE TABLE strokes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    image INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    action TEXT NOT NULL,
    kind TEXT NOT NULL,
    class INTEGER REFERENCES map_classes,
    path TEXT,
    undoes TEXT,
    author TEXT NOT NULL,
    time TEXT NOT NULL,
    areas TEXT
);
CREATE INDEX strokes_by_image ON strokes (image);
CREATE INDEX strokes_by_action ON strokes (action);
CREATE INDEX strokes_by_undone ON strokes (undoes);

CREATE TABLE maps (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    digest TEXT NOT NULL,
    fields INTEGER NOT NULL,
    agreement REAL,
    imported INTEGER NOT NULL,
    author TEXT NOT NULL,
    created TEXT NOT NULL,
    file BLOB NOT NULL,
    UNIQUE (name, version)
);

CREATE TABLE map_activations (
    id INTEGER PRIMARY KEY,
    map INTEGER REFERENCES maps,
    author TEXT NOT NULL,
    time TEXT NOT NULL
);

CREATE TABLE healthy_reference (
    part TEXT PRIMARY KEY,
    source TEXT NOT NULL,
    arrays BLOB NOT NULL
);
"""


def upgrade(connection: sqlite3.Connection) -> None:
    run_script(connection, _SCHEMA)
