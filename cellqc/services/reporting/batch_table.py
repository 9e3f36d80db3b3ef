"""A batch as one table of predictions, final grades and measurements."""

from collections.abc import Iterator
from typing import Any

from cellqc.core.record_types import Batch
from cellqc.core.types import UNUSABLE
from cellqc.pipeline.measurement_result import FRACTION_COLUMNS, Measured, round_fraction
from cellqc.reports.results import build_result_row, get_result_columns
from cellqc.reports.tables import to_csv
from cellqc.services.grading.grader import get_grader_name
from cellqc.services.measurement.project import MeasurementService
from cellqc.storage.project import Project

_FINAL_GRADE_COLUMNS = ("model", "final_grade", "reviewed_by", "reviewed_at", "note", "labelled_first")
_MEASUREMENT_COLUMNS = (*FRACTION_COLUMNS, "count", "unsure_map", "settings")
_OBJECT_FRACTION_COLUMN = "region_differentiated"


def export_batch_csv(project: Project, batch: Batch) -> bytes:
    """Return the CSV. Predictions use the model's class names, and final grades use the current ones.

    An incomplete batch ends with a row of status "unfinished".
    """
    objects_by_sample_id = project.results.get_object_masks(batch.id)
    measurements_by_image_id, settings_by_image_id = (
        project.measurements.get_by_image(batch),
        project.measurements.get_config_descriptions(batch),
    )
    measured_by_image_id = (
        MeasurementService(project).load_results(project.results.list_image_ids(batch.id))
        if objects_by_sample_id
        else {}
    )
    counts_by_image_id = MeasurementService(project).count_mosaic_colonies(measurements_by_image_id)
    grader_name = get_grader_name(project, batch)

    def generate_rows() -> Iterator[dict[str, Any]]:
        for final_grade in project.grades.iter_for_batch(batch.id):
            result, image_id = final_grade.result, final_grade.result.image_id or 0
            row = build_result_row(result, *objects_by_sample_id.get(result.sample_id or 0, (0, None)))
            row |= {
                "model": grader_name,
                "final_grade": UNUSABLE if final_grade.state == "unusable" else final_grade.grade,
            }
            if label := final_grade.answer:
                row |= {"reviewed_by": label.author, "reviewed_at": label.time, "note": label.note}
                row["labelled_first"] = final_grade.labeled_before_grading
            if measurements := measurements_by_image_id.get(image_id):
                row |= {name: round_fraction(getattr(measurements, name)) for name in FRACTION_COLUMNS}
                row |= {
                    "count": counts_by_image_id.get(image_id, measurements.colonies),
                    "unsure_map": measurements.unsure,
                    "settings": settings_by_image_id.get(image_id),
                }
            if final_grade.object_number and image_id in measured_by_image_id:
                row[_OBJECT_FRACTION_COLUMN] = _get_object_fraction(
                    measured_by_image_id[image_id], final_grade.object_number, row["area"]
                )
            yield row
        if notice := describe_incomplete_batch(project, batch):
            yield {"status": "unfinished", "reason": notice}

    classes = project.results.list_class_names(batch.id)
    measurement_columns = (
        [*_MEASUREMENT_COLUMNS, *[_OBJECT_FRACTION_COLUMN] * bool(objects_by_sample_id)]
        if measurements_by_image_id
        else []
    )
    return to_csv(
        generate_rows(),
        [
            *get_result_columns(classes, bool(objects_by_sample_id), _FINAL_GRADE_COLUMNS),
            *measurement_columns,
        ],
    )


def describe_incomplete_batch(project: Project, batch: Batch) -> str:
    """Return a notice if some of the batch's inputs have no result, or else ""."""
    input_count, finished_count = (
        project.results.get_batch(batch.id).input_count,
        project.results.count_finished_inputs(batch.id),
    )
    if input_count is None or finished_count >= input_count:
        return ""
    return f"This batch is not finished: only {finished_count:,} of {input_count:,} files have a result."


def _get_object_fraction(measured: Measured, object_number: int, graded_area: int) -> float | None:
    """Return a graded colony's differentiated fraction, or None if its mask has changed since."""
    is_unchanged = object_number <= len(measured.areas) and measured.areas[object_number - 1] == graded_area
    return round_fraction(measured.differentiated_fractions[object_number - 1]) if is_unchanged else None
