"""Overlays of a field's colonies, cells or subwindows, colored by grade."""

from collections.abc import Sequence

from cellqc.core.record_types import Batch
from cellqc.core.types import UNUSABLE
from cellqc.cultures.wells import SampleGrade
from cellqc.io.source import LoadSettings
from cellqc.reports.colors import GRAY, REVIEW
from cellqc.services.inputs.previews import open_image
from cellqc.services.measurement.overlays import render_mask_overlay
from cellqc.services.projects.classes import get_class_colors
from cellqc.storage.project import Project


def get_grade_legend(project: Project) -> dict[str, str]:
    return get_class_colors(project) | {"for review": REVIEW}


def get_sample_grades(project: Project, batch: Batch, image_id: int) -> list[SampleGrade]:
    """Return the grades of the image's samples, in object number order."""
    return [
        SampleGrade(
            final_grade.result.sample_id or 0,
            UNUSABLE if final_grade.state == "unusable" else final_grade.grade,
            final_grade.state == "waiting",
        )
        for final_grade in project.grades.list_for_batch(batch.id, image_id)
    ]


def render_grade_overlay(
    project: Project, image_id: int, grades: Sequence[SampleGrade], load_settings: LoadSettings, side: int
) -> bytes:
    """Return a JPEG. A field that was graded whole has no contours."""
    palette, cached_image = get_class_colors(project), open_image(project, image_id, load_settings)
    masks_by_grade = {
        sample_grade: mask
        for sample_grade in grades
        if (mask := project.samples.get_mask(sample_grade.sample_id))
    }
    colors = [
        REVIEW if sample_grade.is_waiting else palette.get(sample_grade.grade, GRAY)
        for sample_grade in masks_by_grade
    ]
    return render_mask_overlay(
        cached_image,
        list(masks_by_grade.values()),
        colors,
        [project.samples.get(sample_grade.sample_id).object_number for sample_grade in masks_by_grade],
        side,
    )
