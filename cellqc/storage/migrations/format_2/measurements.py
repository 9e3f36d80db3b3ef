"""Format 2 stores measurements with their configuration, pixel size calibrations, and grading rules."""

import sqlite3

from cellqc.storage.migrations.sql_script import run_script

_MEASUREMENT_SCHEMA = """
-- A way of measuring. `identity` is a hash of all that decides the figures, and `words` says it to a person.
CREATE TABLE measuring_methods (
    id INTEGER PRIMARY KEY,
    identity TEXT NOT NULL UNIQUE,
    words TEXT NOT NULL
);

-- An image that could not be measured has a `problem` and no figures.
CREATE TABLE measures (
    image INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE,
    method INTEGER NOT NULL REFERENCES measuring_methods,
    confluence REAL,
    colony_share REAL,
    differentiated REAL,
    unusual REAL,
    unsure INTEGER NOT NULL,
    colonies INTEGER,
    problem TEXT NOT NULL
);

-- The figures of each colony, apart so that reading every image's measures stays quick.
CREATE TABLE measure_details (
    image INTEGER PRIMARY KEY REFERENCES measures ON DELETE CASCADE,
    body BLOB NOT NULL
);

CREATE INDEX images_of_batches ON results (batch, image);

-- The newest row names the finder of colonies. With none, it is the region map.
CREATE TABLE finder_choices (
    id INTEGER PRIMARY KEY,
    finder TEXT NOT NULL,
    author TEXT NOT NULL,
    time TEXT NOT NULL
);
-- A project that has images keeps its figures until somebody chooses the map.
INSERT INTO finder_choices (finder, author, time)
SELECT 'texture-colonies', '', created FROM project WHERE EXISTS (SELECT 1 FROM images);
"""
_CALIBRATION_SCHEMA = """
-- `width` is that of the picture on which the size was found, in pixels.
CREATE TABLE setups (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    pixel_size_um REAL NOT NULL,
    width INTEGER,
    author TEXT NOT NULL,
    time TEXT NOT NULL
);

-- The set-up that a person chose for an image, or for no set-up at all.
CREATE TABLE image_setups (
    image INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE,
    setup INTEGER REFERENCES setups
);

-- Images added after `last_image` take this set-up, until a newer row says otherwise.
CREATE TABLE later_setups (
    id INTEGER PRIMARY KEY,
    setup INTEGER REFERENCES setups,
    last_image INTEGER NOT NULL
);

INSERT INTO setups (name, pixel_size_um, author, time)
SELECT 'Typed size', json_extract(settings, '$.pixel_size_um') AS size, '', created FROM project WHERE size;
INSERT INTO image_setups SELECT images.id, setups.id FROM images, setups;
INSERT INTO later_setups SELECT NULL, id, 0 FROM setups;
UPDATE project SET settings = json_remove(settings, '$.pixel_size_um');
"""
_RULE_SCHEMA = """
-- A rule grades by the differentiated share. `map` is the name of the map that measured it.
CREATE TABLE rules (
    id INTEGER PRIMARY KEY,
    map TEXT NOT NULL,
    author TEXT NOT NULL,
    time TEXT NOT NULL
);

-- A rule's grades from best to worst, each with the share at which it ends. The last has none.
CREATE TABLE rule_classes (
    id INTEGER PRIMARY KEY,
    rule INTEGER NOT NULL REFERENCES rules,
    name TEXT NOT NULL,
    class INTEGER NOT NULL REFERENCES classes,
    upper REAL
);

-- The newest row names the rule that grades new batches, if one does.
CREATE TABLE rule_choices (
    id INTEGER PRIMARY KEY,
    rule INTEGER REFERENCES rules,
    author TEXT NOT NULL,
    time TEXT NOT NULL
);
ALTER TABLE batches ADD rule INTEGER REFERENCES rules;
"""


def upgrade(connection: sqlite3.Connection) -> None:
    run_script(connection, _MEASUREMENT_SCHEMA + _CALIBRATION_SCHEMA + _RULE_SCHEMA)
