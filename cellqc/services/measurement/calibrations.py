"""Named calibrations, which convert pixels to micrometers."""

from collections.abc import Iterable

from cellqc.core.errors import InvalidParameterError
from cellqc.pipeline.measurement import validate_pixel_size
from cellqc.services.writes import write_service
from cellqc.storage.calibrations import PixelCalibration
from cellqc.storage.project import Project

# A hand-drawn line is off by about a pixel at each end, which is too large an error for a shorter one.
MIN_SCALE_BAR_PX = 20


def compute_pixel_size(length_px: float, length_um: float) -> float:
    """Return micrometers per pixel, from the length of a scale bar in both units."""
    if length_px < MIN_SCALE_BAR_PX:
        raise InvalidParameterError(
            "That line is too short to measure by. Drag from one end of the scale bar to the other."
        )
    return float(f"{length_um / length_px:.5g}")


def list_calibrations(project: Project) -> list[PixelCalibration]:
    """Return the newest calibration of each name."""
    return project.calibrations.list_current()


@write_service
def save_calibration(
    project: Project,
    name: str,
    pixel_size_um: float,
    image_ids: Iterable[int],
    author: str,
    width: int | None = None,
) -> PixelCalibration:
    """Store a calibration and apply it to `image_ids` and later imports. `width` restricts it to images of
    that width.
    """
    validate_pixel_size(pixel_size_um)
    if not (name := " ".join(name.split())):
        raise InvalidParameterError("Give the set-up a name, such as EVOS 4×.")
    with project.database.transaction():
        matches = (
            candidate
            for candidate in project.calibrations.list_current()
            if (candidate.name, candidate.pixel_size_um, candidate.image_width)
            == (name, pixel_size_um, width)
        )
        calibration = next(matches, None) or project.calibrations.add(name, pixel_size_um, width, author)
        apply_calibration(project, calibration, image_ids, author)
    return calibration


@write_service
def apply_calibration(
    project: Project, calibration: PixelCalibration | None, image_ids: Iterable[int], author: str
) -> None:
    """Apply `calibration`, or none, to `image_ids`, and to later imports whose files have no pixel size."""
    with project.database.transaction():
        project.calibrations.assign_to_images(calibration, image_ids)
        project.calibrations.set_default(calibration)
