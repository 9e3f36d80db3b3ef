"""The images and captions that the gallery shows for a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cellqc.core.record_types import Batch
from cellqc.core.types import FinalGrade
from cellqc.cultures.wells import format_grade_counts
from cellqc.reports.overlays import FINDING_COLOR
from cellqc.services.grading.config import get_batch_load_settings
from cellqc.services.grading.mosaic_grades import list_mosaic_grades
from cellqc.services.grading.overlays import get_sample_grades, render_grade_overlay
from cellqc.services.grading.specimen_previews import get_visible_findings, mark_findings
from cellqc.services.inputs.previews import load_thumbnails
from cellqc.services.measurement.overlays import get_overlay_legend
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.projects.templates import is_culture_project
from cellqc.services.specimens.previews import load_mosaic_preview
from cellqc.storage.project import Project

_MOSAIC_SIDE_PIXELS = 480


@dataclass(frozen=True)
class GradePreview:
    final_grade: FinalGrade
    title: str
    # None if the image file cannot be read.
    jpeg: bytes | None
    caption: str
    # The number of fields in the mosaic that `jpeg` shows, or 1.
    field_count: int = 1


def build_result_previews(
    project: Project, batch: Batch, final_grades: Sequence[FinalGrade]
) -> tuple[list[GradePreview], dict[str, str]]:
    """Return a preview of each result, and the legend of their overlays, which is empty if none has one.

    A result that stands for a mosaic shows the mosaic. A whole field of a culture shows its segmentation, with
    its measurements as the caption.
    """
    mosaic_previews = _build_mosaic_previews(project, batch, final_grades)
    field_grades = [
        final_grade for final_grade in final_grades if final_grade.result.id not in mosaic_previews
    ]
    field_previews, legend = _build_sample_previews(project, batch, field_grades)
    previews = mosaic_previews | {preview.final_grade.result.id: preview for preview in field_previews}
    if any(map(get_visible_findings, final_grades)):
        legend = legend | {"feature named in the caption": FINDING_COLOR}
    return [_mark_preview(previews[final_grade.result.id]) for final_grade in final_grades], legend


def _mark_preview(preview: GradePreview) -> GradePreview:
    # The findings of a mosaic are not in the coordinates of one of its fields.
    if preview.jpeg is None or preview.field_count != preview.final_grade.result.field_count:
        return preview
    return replace(preview, jpeg=mark_findings(preview.jpeg, get_visible_findings(preview.final_grade)))


def _build_mosaic_previews(
    project: Project, batch: Batch, final_grades: Sequence[FinalGrade]
) -> dict[int | None, GradePreview]:
    """Return previews by result id, for those of `final_grades` that stand for a mosaic."""
    previews = {}
    image_ids = [final_grade.result.image_id or 0 for final_grade in final_grades]
    for mosaic_grade in list_mosaic_grades(project, batch.id, image_ids):
        final_grade, layout = mosaic_grade.final_grades[0], mosaic_grade.layout
        mosaic = load_mosaic_preview(project, layout, _MOSAIC_SIDE_PIXELS)
        title = min(field_grade.result.file for field_grade in mosaic_grade.final_grades)
        previews[final_grade.result.id] = GradePreview(
            final_grade, title, mosaic.jpeg if mosaic else None, "", len(layout.members)
        )
    return previews


def _build_sample_previews(
    project: Project, batch: Batch, final_grades: Sequence[FinalGrade]
) -> tuple[list[GradePreview], dict[str, str]]:
    measurement_service = MeasurementService(project)
    field_ids = [
        final_grade.result.image_id or 0 for final_grade in final_grades if not final_grade.object_number
    ]
    overlays = (
        measurement_service.render_overlays(field_ids) if field_ids and is_culture_project(project) else {}
    )
    plain_sample_ids = [
        final_grade.result.sample_id or 0
        for final_grade in final_grades
        if final_grade.object_number or final_grade.result.image_id not in overlays
    ]
    plain_jpegs = load_thumbnails(project, plain_sample_ids, get_batch_load_settings(project, batch))
    previews = []
    for final_grade in final_grades:
        sample = project.samples.get(final_grade.result.sample_id or 0)
        is_plain = sample.id in plain_sample_ids
        jpeg, caption = (plain_jpegs.get(sample.id), "") if is_plain else overlays[sample.image_id]
        previews.append(GradePreview(final_grade, sample.title, jpeg, caption))
    return previews, get_overlay_legend(measurement_service.config) if any(
        preview.caption for preview in previews
    ) else {}


def build_field_previews(
    project: Project, batch: Batch, image_ids: Sequence[int], side: int
) -> list[GradePreview]:
    """Return each whole field, `side` pixels long, with its objects outlined in their grades' colors.

    `final_grade` is the field's first result that waits for review, or else its first. The caption counts the
    objects' grades, and is empty for a field with no objects.
    """
    previews, load_settings = [], get_batch_load_settings(project, batch)
    for image_id in image_ids:
        first_grade = min(
            project.grades.list_for_batch(batch.id, image_id),
            key=lambda final_grade: final_grade.state != "waiting",
        )
        grades = get_sample_grades(project, batch, image_id)
        jpeg = render_grade_overlay(project, image_id, grades, load_settings, side)
        previews.append(
            GradePreview(
                first_grade,
                first_grade.result.file,
                jpeg,
                format_grade_counts(grades) if first_grade.object_number else "",
            )
        )
    return previews
