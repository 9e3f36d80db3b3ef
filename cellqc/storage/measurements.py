"""Each image's current measurements, and the configuration that produced them."""

from collections.abc import Iterable

from cellqc.core.record_types import Batch, FieldMeasurements, ImageSelection, MeasurementSummary
from cellqc.core.timestamps import get_utc_timestamp
from cellqc.storage.repository import Repository, build_id_condition

_MEASUREMENT_COLUMNS = "confluence, colony_share, differentiated, unusual, unsure, colonies, problem"


def _build_image_condition(column: str, images: ImageSelection) -> str:
    if isinstance(images, Batch):
        return f"{column} IN (SELECT image FROM results WHERE batch = {int(images.id)})"
    return build_id_condition(column, images)


class MeasurementRepository(Repository):
    def get_by_image(self, images: ImageSelection = None) -> dict[int, FieldMeasurements]:
        """Return the stored measurements by image id, including those made with outdated settings."""
        rows = self.query(
            f"SELECT image, {_MEASUREMENT_COLUMNS} FROM measures WHERE {_build_image_condition('image', images)}"
        )
        return {
            image_id: FieldMeasurements(
                confluence,
                colony_fraction,
                differentiated,
                anomalous_fraction,
                bool(is_low_confidence),
                colony_count,
                problem,
            )
            for image_id, confluence, colony_fraction, differentiated, anomalous_fraction, is_low_confidence, colony_count, problem in rows
        }

    def summarize(self, images: ImageSelection = None) -> MeasurementSummary:
        mean_expressions = (
            f"avg({column}) FILTER (WHERE NOT unsure)" for column in ("confluence", "differentiated")
        )
        select = f"SELECT {', '.join(mean_expressions)}, count(*) FILTER (WHERE unsure) FROM measures"
        return MeasurementSummary(*self.query(f"{select} WHERE {_build_image_condition('image', images)}")[0])

    def list_details(self, images: ImageSelection = None) -> list[tuple[int, bytes, str, str]]:
        """Return (id, serialized object measurements, name, configuration description) for each measured
        image.
        """
        rows = self.query(
            f"""SELECT image, body, name, words FROM measures JOIN measure_details USING (image)
            JOIN images ON images.id = image JOIN measuring_methods m ON m.id = method
            WHERE {_build_image_condition("image", images)} ORDER BY image"""
        )
        return list(map(tuple, rows))

    def get_config_descriptions(self, images: ImageSelection = None) -> dict[int, str]:
        """Return the description of the measurement configuration, by image id."""
        select = "SELECT image, words FROM measures JOIN measuring_methods m ON m.id = method"
        return dict(map(tuple, self.query(f"{select} WHERE {_build_image_condition('image', images)}")))

    def list_outdated_image_ids(self, config_hash: str, images: ImageSelection = None) -> list[int]:
        """Return the ids of the images that have no measurements for `config_hash`, newest first."""
        rows = self.query(
            f"""SELECT id FROM images WHERE {_build_image_condition("id", images)} AND NOT EXISTS (
                SELECT 1 FROM measures WHERE image = images.id
                AND method = (SELECT m.id FROM measuring_methods m WHERE identity = ?1)
            ) ORDER BY id DESC""",
            config_hash,
        )
        return [image_id for (image_id,) in rows]

    def save(
        self,
        image_id: int,
        config_hash: str,
        config_description: str,
        measurements: FieldMeasurements,
        details: bytes,
    ) -> None:
        """Replace the measurements of `image_id`. Do nothing if the image has been deleted in the
        meantime.
        """
        with self.database.transaction():
            if not self.query("SELECT 1 FROM images WHERE id = ?1", image_id):
                return
            self.execute(
                "INSERT INTO measuring_methods (identity, words) VALUES (?1, ?2) "
                "ON CONFLICT (identity) DO UPDATE SET words = ?2",
                *(config_hash, config_description),
            )
            self.execute(
                f"INSERT OR REPLACE INTO measures (image, method, {_MEASUREMENT_COLUMNS}) "
                "SELECT ?1, id, ?3, ?4, ?5, ?6, ?7, ?8, ?9 FROM measuring_methods WHERE identity = ?2",
                *(
                    image_id,
                    config_hash,
                    measurements.confluence,
                    measurements.colony_share,
                    measurements.differentiated,
                ),
                *(measurements.unusual, measurements.unsure, measurements.colonies, measurements.problem),
            )
            self.execute("INSERT OR REPLACE INTO measure_details VALUES (?1, ?2)", image_id, details)

    def invalidate(self, image_ids: Iterable[int]) -> None:
        """Delete the measurements of `image_ids`, for example after their masks have been edited."""
        self.execute(f"DELETE FROM measures WHERE {build_id_condition('image', image_ids)}")

    def get_selected_segmenter(self) -> str | None:
        """Return the name of the most recently selected colony segmenter, or None."""
        rows = self.query("SELECT finder FROM finder_choices ORDER BY id DESC LIMIT 1")
        return rows[0][0] if rows else None

    def select_segmenter(self, segmenter_name: str, author: str) -> None:
        insert = "INSERT INTO finder_choices (finder, author, time) VALUES (?1, ?2, ?3)"
        self.execute(insert, segmenter_name, author, get_utc_timestamp())
