"""The results of a batch that pages and reports show as one colony. Nothing here writes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cellqc.core.types import FinalGrade
from cellqc.registration.mosaic import MosaicLayout
from cellqc.services.grading.specimen_results import compute_layout_key, get_field_answers
from cellqc.services.specimens.membership import list_mosaics
from cellqc.storage.project import Project


@dataclass(frozen=True, eq=False)
class MosaicGrade:
    """A mosaic that was graded as one colony, and whose fields' final grades agree."""

    layout: MosaicLayout
    # The batch's results for its fields. The first stands for them all.
    final_grades: list[FinalGrade]
    # The images that one answer labels: its fields from any batch, less any that alone are unusable.
    image_ids: list[int]


def list_mosaic_grades(
    project: Project, batch_id: int, image_ids: Iterable[int] | None = None
) -> list[MosaicGrade]:
    """Return the batch's mosaics, or only those that have a member in `image_ids`.

    A tile scan, a mosaic that was graded field by field and one whose fields have different labels are
    omitted, since their unit is the field.
    """
    joined_image_ids = project.results.list_jointly_graded_image_ids(batch_id)
    requested_ids = joined_image_ids if image_ids is None else joined_image_ids.intersection(image_ids)
    if not requested_ids:
        return []
    layouts = list_mosaics(project, requested_ids)
    member_ids = [member for layout in layouts for member in layout.members]
    answers, grades_by_key = get_field_answers(project, member_ids), defaultdict(list)
    for final_grade in project.grades.list_for_images(batch_id, joined_image_ids.intersection(member_ids)):
        grades_by_key[final_grade.result.layout_key].append(final_grade)
    mosaic_grades = []
    for layout in layouts:
        usable_ids = [member for member in layout.members if answers.get(member, "") is not None]
        labeled_ids = usable_ids or list(layout.members)
        final_grades = [
            final_grade
            for final_grade in grades_by_key[compute_layout_key(layout)]
            if final_grade.result.image_id in labeled_ids
        ]
        class_names = {final_grade.grade for final_grade in final_grades} | set(map(answers.get, labeled_ids))
        if final_grades and len(class_names - {"", None}) <= 1:
            mosaic_grades.append(MosaicGrade(layout, sort_by_precedence(final_grades), labeled_ids))
    return mosaic_grades


def get_mosaic_grade(project: Project, final_grade: FinalGrade) -> MosaicGrade | None:
    """Return the mosaic in which `final_grade` is shown, or None if it is shown by itself."""
    if final_grade.result.field_count < 2:
        return None
    image_id = final_grade.result.image_id or 0
    mosaic_grades = list_mosaic_grades(project, final_grade.batch_id or 0, [image_id])
    return next((mosaic for mosaic in mosaic_grades if image_id in mosaic.image_ids), None)


def list_represented_grades(project: Project, batch_id: int) -> list[FinalGrade]:
    """Return the results that are neither counted nor listed, since another field of their mosaic is."""
    return [
        final_grade
        for mosaic_grade in list_mosaic_grades(project, batch_id)
        for final_grade in mosaic_grade.final_grades[1:]
    ]


def get_unit_noun(project: Project, batch_id: int) -> str:
    """Return the plural noun for what the batch's counts count, or "" if it has no mosaic of one colony."""
    if not (mosaic_grades := list_mosaic_grades(project, batch_id)):
        return ""
    shown_ids = {image_id for mosaic_grade in mosaic_grades for image_id in mosaic_grade.image_ids}
    other_ids = set(project.results.list_image_ids(batch_id)) - shown_ids
    # Only a model of whole colonies takes an image that is in no mosaic for one colony.
    has_fields = (
        list_mosaics(project, other_ids) if project.results.get_batch(batch_id).model_id else other_ids
    )
    return "colonies and fields" if has_fields else "colonies"


def sort_by_precedence(final_grades: Sequence[FinalGrade]) -> list[FinalGrade]:
    """Put first a result that awaits review, else an answered one, and among those one with an anomalous area."""
    return sorted(
        final_grades,
        key=lambda final_grade: (
            final_grade.state != "waiting",
            final_grade.state != "answered",
            not final_grade.result.anomaly_masks,
        ),
    )
