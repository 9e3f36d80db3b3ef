"""Named pixel size calibrations, and the images that use each."""

from collections.abc import Iterable
from dataclasses import dataclass

from cellqc.core.timestamps import get_utc_timestamp
from cellqc.storage.repository import Repository, build_id_condition


@dataclass(frozen=True)
class PixelCalibration:
    id: int
    name: str
    pixel_size_um: float
    # The width in pixels of the image on which the pixel size was measured, if known.
    image_width: int | None


_SELECT_CALIBRATIONS = "SELECT id, name, pixel_size_um, width FROM setups"


class CalibrationRepository(Repository):
    def add(self, name: str, pixel_size_um: float, image_width: int | None, author: str) -> PixelCalibration:
        insert = "INSERT INTO setups VALUES (NULL, ?1, ?2, ?3, ?4, ?5)"
        return PixelCalibration(
            self.execute(insert, name, pixel_size_um, image_width, author, get_utc_timestamp()),
            name,
            pixel_size_um,
            image_width,
        )

    def list_current(self) -> list[PixelCalibration]:
        """Return the newest calibration of each name."""
        select_newest_ids = "SELECT max(id) FROM setups GROUP BY name COLLATE NOCASE"
        return [
            PixelCalibration(*row)
            for row in self.query(f"{_SELECT_CALIBRATIONS} WHERE id IN ({select_newest_ids}) ORDER BY name")
        ]

    def assign_to_images(self, calibration: PixelCalibration | None, image_ids: Iterable[int]) -> None:
        """Assign `calibration` to `image_ids`. None marks them as having no calibration."""
        self.execute(
            f"INSERT OR REPLACE INTO image_setups SELECT id, ?1 FROM images WHERE {build_id_condition('id', image_ids)}",
            calibration and calibration.id,
        )

    def set_default(self, calibration: PixelCalibration | None) -> None:
        """Set the default `calibration`, or None, for the images that are added from now on."""
        insert = "INSERT INTO later_setups SELECT NULL, ?1, coalesce(max(id), 0) FROM images"
        self.execute(insert, calibration and calibration.id)

    def get_by_image(
        self, image_ids: Iterable[int] | None = None
    ) -> dict[int, tuple[PixelCalibration, bool]]:
        """Return, by image id, the calibration and whether it was assigned explicitly and not by default."""
        calibrations = {row["id"]: PixelCalibration(*row) for row in self.query(_SELECT_CALIBRATIONS)}
        if not calibrations:
            return {}
        rows = self.query(
            f"""SELECT id, image IS NOT NULL, iif(image IS NOT NULL, setup, (
                SELECT l.setup FROM later_setups l WHERE last_image < images.id ORDER BY l.id DESC LIMIT 1
            )) FROM images LEFT JOIN image_setups ON image = id WHERE {build_id_condition("id", image_ids)}"""
        )
        return {
            image_id: (calibrations[calibration_id], bool(is_explicit))
            for image_id, is_explicit, calibration_id in rows
            if calibration_id
        }
