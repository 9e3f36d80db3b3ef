"""The measurements of one image, and their table rows."""

import json
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cellqc.core.record_types import FieldMeasurements
from cellqc.features import measurements
from cellqc.storage.schemas.document import validate_document
from cellqc.storage.schemas.project import MeasurementDetails

UNCERTAIN_SEGMENTATION_MESSAGE = (
    "The map is unsure of this field, so its figures may be wrong. Check its outlines."
)
FRACTION_COLUMNS = ("confluence", "colony_share", "differentiated", "unusual")
OBJECT_COLUMNS = (
    *("file", "object", "unit", *measurements.COLUMNS, "field_confluence"),
    *("differentiated", "pixel_size_um", "settings", "specimen"),
)
FIELD_COLUMNS = (
    *("file", "status", "count", "cut_by_frame", "confluence", "median_area", "unit", "reason"),
    *(*FRACTION_COLUMNS[1:], "pixel_size_um", "settings", "specimen"),
)
_CUT_BY_FRAME_INDEX, _AREA_INDEX = (measurements.COLUMNS.index(name) for name in ("cut_by_frame", "area"))


def round_fraction(fraction: float | None) -> float | None:
    return None if fraction is None else round(fraction, 4)


@dataclass(frozen=True, eq=False)
class Measured:
    """The measurements of one input. `object_values` has a row of `measurements.COLUMNS` per object, in
    pixels.
    """

    file: str
    field_measurements: FieldMeasurements
    object_values: np.ndarray = field(default_factory=lambda: np.empty((0, len(measurements.COLUMNS))))
    # Each object's differentiated fraction, or None.
    differentiated_fractions: tuple[float | None, ...] = ()
    shape: tuple[int, int] | None = None
    pixel_size_um: float | None = None
    # True if the input is not an image, and False if it is a damaged one.
    is_skipped: bool = False
    # Whether a user edited the object masks.
    is_edited: bool = False
    # The text of the tables' `settings` column.
    settings_description: str = ""
    # A warning from the file reader.
    note: str = ""
    # For a field of a mosaic: the mosaic's identifier, and each object's number within the mosaic.
    specimen: str = ""
    object_numbers: tuple[int, ...] = ()

    @property
    def confluence(self) -> float | None:
        return self.field_measurements.confluence

    @property
    def status(self) -> str:
        if self.field_measurements.problem:
            return "skipped" if self.is_skipped else "unreadable"
        return "review" if self.field_measurements.unsure else "measured"

    @property
    def reason(self) -> str:
        return self.field_measurements.problem or (
            UNCERTAIN_SEGMENTATION_MESSAGE if self.field_measurements.unsure else self.note
        )

    @property
    def unit(self) -> str:
        return "um" if self.pixel_size_um else "px"

    @property
    def areas(self) -> np.ndarray:
        """Each object's area in pixels."""
        return self.object_values[:, _AREA_INDEX]

    @property
    def is_cut_by_frame(self) -> np.ndarray:
        """Whether the frame cuts each object."""
        return self.object_values[:, _CUT_BY_FRAME_INDEX] > 0

    def override_pixel_size(self, pixel_size_um: float, origin: str) -> "Measured":
        """Return a copy with `pixel_size_um` instead of the file's. `origin` describes the source of that
        value.
        """
        return replace(
            self,
            pixel_size_um=pixel_size_um,
            settings_description=f"{self.settings_description}; pixel size {origin}",
        )

    def object_rows(self) -> list[dict[str, Any]]:
        rows = []
        calibrated_values = self._get_calibrated_values().round(6).tolist()
        object_numbers = self.object_numbers or range(1, len(calibrated_values) + 1)
        for object_number, values, fraction in zip(
            object_numbers, calibrated_values, self.differentiated_fractions, strict=True
        ):
            cells = [None if math.isnan(value) else value for value in values]
            cells[_CUT_BY_FRAME_INDEX] = bool(cells[_CUT_BY_FRAME_INDEX])
            fractions = map(round_fraction, (self.confluence, fraction))
            row = (
                self.file,
                object_number,
                self.unit,
                *cells,
                *fractions,
                self.pixel_size_um,
                self.settings_description,
                self.specimen or None,
            )
            rows.append(dict(zip(OBJECT_COLUMNS, row, strict=True)))
        return rows

    def field_row(self) -> dict[str, Any]:
        row = dict.fromkeys(FIELD_COLUMNS) | {"file": self.file, "status": self.status, "reason": self.reason}
        if self.field_measurements.problem:
            return row
        uncut_areas = self._get_calibrated_values()[~self.is_cut_by_frame, _AREA_INDEX]
        return row | {
            "count": len(self.object_values),
            "cut_by_frame": len(self.object_values) - len(uncut_areas),
            "median_area": round(float(np.median(uncut_areas)), 2) if len(uncut_areas) else None,
            "unit": self.unit,
            **{name: round_fraction(getattr(self.field_measurements, name)) for name in FRACTION_COLUMNS},
            "pixel_size_um": self.pixel_size_um,
            "settings": self.settings_description,
            "specimen": self.specimen or None,
        }

    def to_bytes(self) -> bytes:
        """Serialize the image's own measurements. `file`, `settings_description`, `note`, `specimen` and
        `object_numbers` depend on the caller, and are omitted.
        """
        field_measurements = self.field_measurements
        columns = (
            field_measurements.confluence,
            field_measurements.colony_share,
            field_measurements.differentiated,
            field_measurements.unusual,
            field_measurements.unsure,
            field_measurements.colonies,
            field_measurements.problem,
        )
        header = (
            columns,
            self.differentiated_fractions,
            self.shape,
            self.pixel_size_um,
            self.is_skipped,
            self.is_edited,
        )
        return json.dumps(header).encode() + b"\n" + self.object_values.astype("<f8").tobytes()

    @classmethod
    def from_bytes(cls, serialized: bytes, file: str, settings_description: str) -> "Measured":
        header, _, value_bytes = serialized.partition(b"\n")
        field_measurements, fractions, shape, pixel_size_um, is_skipped, is_edited = validate_document(
            MeasurementDetails, json.loads(header), "an image's measurements"
        )
        values = np.frombuffer(value_bytes, "<f8").reshape(-1, len(measurements.COLUMNS))
        settings_description += "; outlines corrected by a person" * is_edited
        return cls(
            file,
            FieldMeasurements(*field_measurements),
            values,
            fractions,
            shape,
            pixel_size_um,
            is_skipped,
            is_edited,
            settings_description,
        )

    def _get_calibrated_values(self) -> np.ndarray:
        return measurements.convert_to_micrometers(self.object_values, self.pixel_size_um or 1)
