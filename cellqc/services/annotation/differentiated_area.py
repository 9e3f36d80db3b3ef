"""The differentiated area of a project's images."""

from cellqc.services.measurement.project import MeasurementService


def get_differentiated_fractions(
    measurement_service: MeasurementService, image_ids: list[int] | None
) -> dict[int, float | None]:
    """Return the fraction by image id, for those of `image_ids`, or of all images, that are not outdated."""
    outdated_ids = set(measurement_service.get_outdated_image_ids(image_ids))
    return {
        image_id: measurements.differentiated
        for image_id, measurements in measurement_service.project.measurements.get_by_image(image_ids).items()
        if image_id not in outdated_ids
    }
