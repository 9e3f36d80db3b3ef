-- One row.
CREATE TABLE project (
    name TEXT NOT NULL,
    created TEXT NOT NULL,
    opened REAL NOT NULL,
    settings TEXT NOT NULL
);

-- A merged class stays, pointing at its heir, so that the label history is never rewritten.
CREATE TABLE classes (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    merged_into INTEGER REFERENCES classes
);

-- One field. `content` and `partner` are hashes that name files in the project's folder.
CREATE TABLE images (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    content TEXT NOT NULL,
    plane INTEGER NOT NULL,
    partner TEXT NOT NULL,
    added TEXT NOT NULL,
    details TEXT NOT NULL DEFAULT '{}',
    UNIQUE (name, content, plane, partner)
);

-- Region 0 is the whole field. Others were found by `finder` and keep their outline.
CREATE TABLE samples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    image INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    finder TEXT NOT NULL,
    region INTEGER NOT NULL,
    outline BLOB,
    UNIQUE (image, finder, region)
);
CREATE INDEX samples_by_finder ON samples (finder);

-- Append-only. A row with no class either marks the sample unusable or withdraws an earlier label.
CREATE TABLE labels (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sample INTEGER NOT NULL REFERENCES samples ON DELETE CASCADE,
    class INTEGER REFERENCES classes,
    unusable INTEGER NOT NULL,
    author TEXT NOT NULL,
    time TEXT NOT NULL,
    origin TEXT NOT NULL CHECK (origin IN ('person', 'accepted', 'machine')),
    confidence REAL,
    round INTEGER,
    blind INTEGER NOT NULL
);
CREATE INDEX labels_by_sample ON labels (sample);

CREATE TABLE models (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    content TEXT NOT NULL,
    created TEXT NOT NULL,
    author TEXT NOT NULL
);

-- The newest row names the active model.
CREATE TABLE activations (
    id INTEGER PRIMARY KEY,
    model INTEGER NOT NULL REFERENCES models ON DELETE CASCADE,
    author TEXT NOT NULL,
    time TEXT NOT NULL
);

CREATE TABLE batches (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    model INTEGER REFERENCES models,
    created TEXT NOT NULL,
    author TEXT NOT NULL
);

CREATE TABLE results (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    batch INTEGER NOT NULL REFERENCES batches ON DELETE CASCADE,
    image INTEGER REFERENCES images,
    sample INTEGER REFERENCES samples,
    file TEXT NOT NULL,
    status TEXT NOT NULL,
    grade TEXT NOT NULL,
    confidence REAL,
    reason TEXT NOT NULL,
    probabilities TEXT NOT NULL,
    in_training INTEGER NOT NULL,
    spot_check INTEGER NOT NULL
);
CREATE INDEX results_by_batch ON results (batch, status, grade);
CREATE INDEX results_by_file ON results (batch, file);
CREATE INDEX spot_checks ON results (batch) WHERE spot_check;
CREATE INDEX results_by_sample ON results (sample);
CREATE INDEX results_by_image ON results (image);

-- JSON documents: labelling rounds, comparisons, learning curves.
CREATE TABLE records (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    created TEXT NOT NULL,
    body TEXT NOT NULL
);

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    target TEXT NOT NULL,
    arguments TEXT NOT NULL,
    state TEXT NOT NULL,
    started REAL NOT NULL,
    stage TEXT NOT NULL DEFAULT '',
    done INTEGER NOT NULL DEFAULT 0,
    total INTEGER NOT NULL DEFAULT 0,
    message TEXT NOT NULL DEFAULT '',
    result TEXT NOT NULL DEFAULT 'null'
);

CREATE TABLE watched (
    folder TEXT NOT NULL,
    name TEXT NOT NULL,
    stamp TEXT NOT NULL,
    outcome TEXT NOT NULL,
    PRIMARY KEY (folder, name)
);
