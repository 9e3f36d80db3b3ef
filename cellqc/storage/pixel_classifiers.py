"""A project's segmentation classes, its pixel classifiers, and its anomaly detection reference."""

from cellqc.core.annotation_types import PixelClassifierRecord, SegmentationClassRecord
from cellqc.core.timestamps import get_utc_timestamp
from cellqc.storage.repository import Repository

_SELECT_PIXEL_CLASSIFIERS = (
    "SELECT id, name, version, digest, fields, agreement, imported, author, created FROM maps"
)


class SegmentationClassRepository(Repository):
    def list_all(self, removed: bool = False) -> list[SegmentationClassRecord]:
        """Return the active classes, or the `removed` ones, in id order. Removed rows are kept, since
        annotations refer to them.
        """
        select = "SELECT id, name, role FROM map_classes WHERE removed = ?1 ORDER BY id"
        return [SegmentationClassRecord(*row) for row in self.query(select, removed)]

    def add(self, name: str, role: str) -> int:
        return self.execute("INSERT INTO map_classes (name, role) VALUES (?1, ?2)", name, role)

    def update(self, class_id: int, name: str, role: str) -> None:
        update_sql = "UPDATE map_classes SET name = ?2, role = ?3, removed = 0 WHERE id = ?1"
        self.execute(update_sql, class_id, name, role)

    def remove(self, class_id: int) -> None:
        self.execute("UPDATE map_classes SET removed = 1 WHERE id = ?1", class_id)


class PixelClassifierRepository(Repository):
    def add(self, record: PixelClassifierRecord, file_bytes: bytes) -> PixelClassifierRecord:
        """Store a pixel classifier, and return `record` with its assigned id and creation time."""
        insert = "INSERT INTO maps VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)"
        values = (
            record.name,
            record.version,
            record.digest,
            record.field_count,
            record.agreement,
            record.imported,
        )
        return self.get(self.execute(insert, *values, record.author, get_utc_timestamp(), file_bytes))

    def list_all(self) -> list[PixelClassifierRecord]:
        """Return the pixel classifiers, newest first."""
        return [
            PixelClassifierRecord(*row) for row in self.query(_SELECT_PIXEL_CLASSIFIERS + " ORDER BY id DESC")
        ]

    def get(self, classifier_id: int) -> PixelClassifierRecord:
        return PixelClassifierRecord(
            *self.query(_SELECT_PIXEL_CLASSIFIERS + " WHERE id = ?1", classifier_id)[0]
        )

    def read_file_bytes(self, classifier_id: int) -> bytes:
        return self.query("SELECT file FROM maps WHERE id = ?1", classifier_id)[0][0]

    def rename(self, old_name: str, new_name: str) -> None:
        """Rename every version of the pixel classifier `old_name`."""
        self.execute("UPDATE maps SET name = ?2 WHERE name = ?1", old_name, new_name)

    def activate(self, classifier_id: int | None, author: str) -> None:
        """Activate `classifier_id`. None activates the pretrained segmenter."""
        self.execute(
            "INSERT INTO map_activations VALUES (NULL, ?1, ?2, ?3)",
            classifier_id,
            author,
            get_utc_timestamp(),
        )

    def get_active(self) -> PixelClassifierRecord | None:
        rows = self.query(
            _SELECT_PIXEL_CLASSIFIERS
            + " WHERE id = (SELECT map FROM map_activations ORDER BY id DESC LIMIT 1)"
        )
        return PixelClassifierRecord(*rows[0]) if rows else None


class AnomalyReferenceRepository(Repository):
    """Serialized arrays by part name, each with a digest of its training data."""

    def get_source_digests(self) -> dict[str, str]:
        return dict(map(tuple, self.query("SELECT part, source FROM healthy_reference")))

    def get_serialized_arrays(self) -> dict[str, bytes]:
        return dict(map(tuple, self.query("SELECT part, arrays FROM healthy_reference")))

    def save(self, part_name: str, source_digest: str, serialized_arrays: bytes) -> None:
        self.execute(
            "INSERT OR REPLACE INTO healthy_reference VALUES (?1, ?2, ?3)",
            part_name,
            source_digest,
            serialized_arrays,
        )

    def clear(self) -> None:
        self.execute("DELETE FROM healthy_reference")
