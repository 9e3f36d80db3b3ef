"""Select which of a well's fields to display."""

import pandas as pd

from cellqc.core.record_types import FieldMeasurements
from cellqc.cultures.types import ImageLocation
from cellqc.services.projects.classes import get_bad_classes
from cellqc.storage.placements import PlacementRepository
from cellqc.storage.project import Project


def rank_fields_by_severity(project: Project, well_summaries: pd.DataFrame) -> dict[int, list[ImageLocation]]:
    """Return each culture's fields, the most problematic first. `well_summaries` has one row per culture."""
    selected_scans = set(zip(well_summaries.culture, well_summaries.scan, strict=True))
    locations = [
        location
        for location in PlacementRepository(project.database).list_culture_locations(well_summaries.culture)
        if (location.culture, location.scan) in selected_scans
    ]
    image_ids, bad_class_names = [location.image for location in locations], get_bad_classes(project)
    measurements_by_image = project.measurements.get_by_image(image_ids)
    flagged_image_ids = {
        final_grade.result.image_id
        for final_grade in project.grades.list_latest(image_ids)
        if final_grade.grade in bad_class_names or final_grade.state == "waiting"
    }

    def get_severity(location: ImageLocation) -> tuple[object, ...]:
        measurements = measurements_by_image.get(location.image, FieldMeasurements())
        return (
            round(measurements.differentiated or 0, 2),
            location.image in flagged_image_ids,
            measurements.unusual or 0,
            measurements.unsure,
        )

    fields_by_culture: dict[int, list[ImageLocation]] = {}
    for location in sorted(locations, key=get_severity, reverse=True):
        fields_by_culture.setdefault(location.culture or 0, []).append(location)
    return fields_by_culture


def get_image_measurements(project: Project, image_id: int) -> FieldMeasurements | None:
    """Return the image's most recent measurements, or None if it has not been measured."""
    return project.measurements.get_by_image([image_id]).get(image_id)
