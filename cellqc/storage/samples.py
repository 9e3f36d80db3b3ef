"""A project's images, and the samples in them."""

import json
import sqlite3
from collections.abc import Iterable, Sequence

from cellqc.core.record_types import WHOLE_FIELD, ImageRecord, Sample
from cellqc.core.timestamps import get_utc_timestamp
from cellqc.storage.repository import Repository, build_id_condition

_SELECT_IMAGES = "SELECT id, name, content, plane, partner, added, details FROM images"
_SELECT_SAMPLES = "SELECT s.id, image, name, region FROM samples s JOIN images i ON i.id = image"
_UPDATE_ORIGINAL_ID = """UPDATE samples SET original = (
    SELECT coalesce(other.original, other.id) FROM images own
    CROSS JOIN images copy USING (content, plane, partner) CROSS JOIN samples other ON other.image = copy.id
    WHERE own.id = samples.image AND other.finder = samples.finder AND other.region = samples.region
    AND other.outline IS samples.outline ORDER BY other.id LIMIT 1
) WHERE id = ?1"""


def _decode_image_record(row: sqlite3.Row) -> ImageRecord:
    return ImageRecord(
        id=row["id"],
        name=row["name"],
        content_hash=row["content"],
        plane=row["plane"],
        nucleus_hash=row["partner"],
        added=row["added"],
        metadata=json.loads(row["details"]),
    )


class SampleRepository(Repository):
    def add_image(
        self, name: str, content_hash: str, plane: int = 0, nucleus_hash: str = ""
    ) -> tuple[int, int]:
        """Return the ids of the image and of its whole-field sample. Adding the same image again has no
        effect.
        """
        key = name, content_hash, plane, nucleus_hash
        with self.database.transaction():
            self.execute(
                "INSERT OR IGNORE INTO images VALUES (NULL, ?1, ?2, ?3, ?4, ?5, '{}')",
                *key,
                get_utc_timestamp(),
            )
            where_clause = " WHERE name = ?1 AND content = ?2 AND plane = ?3 AND partner = ?4"
            image_id = self.query(_SELECT_IMAGES + where_clause, *key)[0]["id"]
            return image_id, self.add_objects(image_id, WHOLE_FIELD, [None])[0].id

    def add_objects(self, image_id: int, segmenter_name: str, masks: Sequence[bytes | None]) -> list[Sample]:
        """Store a segmenter's `masks` and return its samples. Existing samples are kept instead, since
        labels refer to them.
        """
        with self.database.transaction():
            if not self.list_for_image(image_id, segmenter_name):
                for object_number, mask in enumerate(masks, 0 if segmenter_name == WHOLE_FIELD else 1):
                    self._insert_sample(image_id, segmenter_name, object_number, mask)
            return self.list_for_image(image_id, segmenter_name)

    def replace_objects(self, image_id: int, segmenter_name: str, masks: Sequence[bytes]) -> None:
        """Replace the samples of `segmenter_name` in an image with the edited `masks`, numbered from 1.

        A sample whose mask is in `masks` keeps its labels and grades. Any other sample is archived with
        its labels under an unused segmenter name, and is restored if its mask returns.
        """
        archived_prefix = f"{segmenter_name}, set aside "
        with self.database.transaction():
            self.execute(
                "UPDATE samples SET finder = ?3 || id WHERE image = ?1 AND finder = ?2",
                image_id,
                segmenter_name,
                archived_prefix,
            )
            select = "SELECT outline, id FROM samples WHERE image = ?1 AND finder = ?2 || id"
            sample_id_by_mask = dict(map(tuple, self.query(select, image_id, archived_prefix)))
            for object_number, mask in enumerate(masks, 1):
                if sample_id := sample_id_by_mask.pop(mask, None):
                    self.execute(
                        "UPDATE samples SET finder = ?2, region = ?3 WHERE id = ?1",
                        sample_id,
                        segmenter_name,
                        object_number,
                    )
                else:
                    self._insert_sample(image_id, segmenter_name, object_number, mask)

    def _insert_sample(
        self, image_id: int, segmenter_name: str, object_number: int, mask: bytes | None
    ) -> None:
        insert = "INSERT INTO samples (image, finder, region, outline) VALUES (?1, ?2, ?3, ?4)"
        self.execute(_UPDATE_ORIGINAL_ID, self.execute(insert, image_id, segmenter_name, object_number, mask))

    def delete_image_if_unused(self, image_id: int) -> None:
        """Delete an image, unless a label, annotation or result refers to it."""
        self.execute(
            "DELETE FROM images WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM results WHERE image = ?1) "
            "AND NOT EXISTS (SELECT 1 FROM strokes WHERE image = ?1) "
            "AND NOT EXISTS (SELECT 1 FROM samples s JOIN labels ON sample = s.id WHERE image = ?1)",
            image_id,
        )

    def update_metadata(self, image_id: int, metadata: dict[str, str]) -> None:
        """Merge `metadata` into the image's stored metadata."""
        update_sql = "UPDATE images SET details = json_patch(details, ?2) WHERE id = ?1"
        self.execute(update_sql, image_id, json.dumps(metadata))

    def list_images(self, image_ids: Iterable[int] | None = None) -> list[ImageRecord]:
        return [
            _decode_image_record(row)
            for row in self.query(f"{_SELECT_IMAGES} WHERE {build_id_condition('id', image_ids)} ORDER BY id")
        ]

    def get_image(self, image_id: int) -> ImageRecord:
        return _decode_image_record(self.query(_SELECT_IMAGES + " WHERE id = ?1", image_id)[0])

    def get_change_token(self) -> str:
        """Return a token that changes whenever the images, their metadata or their edited masks change."""
        select_archived_ids = "SELECT group_concat(id) FROM samples WHERE finder LIKE '%, set aside %'"
        return str(
            tuple(self.query(f"SELECT group_concat(id || details), ({select_archived_ids}) FROM images")[0])
        )

    def count_images(self) -> int:
        return self.query("SELECT count(*) FROM images")[0][0]

    def list_by_segmenter(
        self, segmenter_name: str = WHOLE_FIELD, image_ids: Iterable[int] | None = None
    ) -> list[Sample]:
        """Return the samples of `segmenter_name` in `image_ids`, or in all images."""
        # The unary plus stops SQLite from scanning the index on `finder` when only a few images are
        # requested.
        condition = (
            "finder = ?1"
            if image_ids is None
            else f"+finder = ?1 AND {build_id_condition('image', image_ids)}"
        )
        return [
            Sample(*row)
            for row in self.query(f"{_SELECT_SAMPLES} WHERE {condition} ORDER BY s.id", segmenter_name)
        ]

    def list_by_ids(self, sample_ids: Iterable[int], segmenter_name: str = WHOLE_FIELD) -> list[Sample]:
        """Return the samples in `sample_ids` that belong to `segmenter_name`."""
        select = (
            f"{_SELECT_SAMPLES} WHERE +finder = ?1 AND {build_id_condition('s.id', sample_ids)} ORDER BY s.id"
        )
        return [Sample(*row) for row in self.query(select, segmenter_name)]

    def list_for_image(self, image_id: int, segmenter_name: str = WHOLE_FIELD) -> list[Sample]:
        rows = self.query(
            _SELECT_SAMPLES + " WHERE image = ?1 AND finder = ?2 ORDER BY region", image_id, segmenter_name
        )
        return [Sample(*row) for row in rows]

    def get(self, sample_id: int) -> Sample:
        return Sample(*self.query(_SELECT_SAMPLES + " WHERE s.id = ?1", sample_id)[0])

    def get_mask(self, sample_id: int) -> bytes | None:
        return self.query("SELECT outline FROM samples WHERE id = ?1", sample_id)[0][0]

    def list_masks(self, image_id: int, segmenter_name: str) -> tuple[bytes, ...]:
        select = "SELECT outline FROM samples WHERE image = ?1 AND finder = ?2 ORDER BY region"
        return tuple(row[0] for row in self.query(select, image_id, segmenter_name) if row[0])
