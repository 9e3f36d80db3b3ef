"""Format 2 stores duplicate samples, the review cause of each result, and the input count of each batch."""

import sqlite3

from cellqc.storage.migrations.sql_script import run_script

_SCHEMA = """
-- The first sample with the same pixels. A label given to one copy holds for all.
ALTER TABLE samples ADD original INTEGER;
CREATE INDEX images_by_content ON images (content, plane, partner);
UPDATE samples SET original = (
    SELECT min(other.id) FROM images own
    JOIN images copy USING (content, plane, partner) JOIN samples other ON other.image = copy.id
    WHERE own.id = samples.image AND other.finder = samples.finder AND other.region = samples.region
    AND other.outline IS samples.outline
);
CREATE INDEX samples_by_original ON samples (original);

ALTER TABLE labels ADD note TEXT NOT NULL DEFAULT '';
ALTER TABLE labels ADD brought INTEGER NOT NULL DEFAULT 0;
-- An undo stores the earlier label again, and names it here so that it keeps its place in time.
ALTER TABLE labels ADD restores INTEGER REFERENCES labels;
CREATE INDEX labels_from_people ON labels (sample, author) WHERE origin != 'machine';

-- How many inputs the batch was given, and the newest label when it began.
ALTER TABLE batches ADD inputs INTEGER;
ALTER TABLE batches ADD revision INTEGER NOT NULL DEFAULT 0;
UPDATE batches SET revision = (SELECT coalesce(max(id), 0) FROM labels WHERE time < batches.created);

ALTER TABLE results ADD cause TEXT NOT NULL DEFAULT '';
ALTER TABLE results ADD possible TEXT NOT NULL DEFAULT '[]';
ALTER TABLE results ADD areas TEXT NOT NULL DEFAULT '[]';
-- A batch is counted, and its first page found, from this alone.
DROP INDEX results_by_batch;
CREATE INDEX results_by_kind ON results (batch, status, grade, spot_check, possible, confidence);
"""
# Format 1 stored only the text of the reason.
_CAUSE_BY_REASON_PREFIX = {
    "": "undescribed",
    "Uncertain": "uncertain",
    "The image is unlike": "unfamiliar",
    "The image is blank": "blank",
    "Much of the image is saturated": "saturated",
    "The image is badly out of focus": "blurred",
    "Its pixels are": "pixel_size",
    "Its channels differ": "channels",
    "This model learnt from synthetic": "synthetic_model",
    "Nothing to grade": "nothing_found",
}


def upgrade(connection: sqlite3.Connection) -> None:
    run_script(connection, _SCHEMA)
    connection.executemany(
        "UPDATE results SET cause = ?2 WHERE status = 'review' AND reason LIKE ?1 || '%'",
        _CAUSE_BY_REASON_PREFIX.items(),
    )
