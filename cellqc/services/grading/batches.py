"""Queries on a project's batches and their final grades. Nothing here writes."""

from collections.abc import Iterable

from cellqc.core.record_types import ModelRecord
from cellqc.core.types import FinalGrade, GradingResult
from cellqc.io.region import ObjectMask
from cellqc.storage.project import Project
from cellqc.storage.results import Batch


def list_batches(project: Project) -> list[Batch]:
    """Return every batch, newest first."""
    return project.results.list_batches()


def find_batch(project: Project, requested_id: object) -> Batch | None:
    """Return the batch whose id reads like `requested_id`, or else the newest. None if there is no batch."""
    batches = list_batches(project)
    return next((batch for batch in batches if str(batch.id) == str(requested_id)), next(iter(batches), None))


def count_finished_inputs(project: Project, batch_id: int) -> int:
    """Return how many of the batch's inputs have a result."""
    return project.results.count_finished_inputs(batch_id)


def list_failed_inputs(project: Project, batch_id: int, limit: int) -> list[GradingResult]:
    """Return the first `limit` results whose input was unreadable or skipped."""
    return project.results.list_failures(batch_id, limit)


def get_object_image_ids(project: Project, batch_id: int) -> list[int]:
    """Return the batch's image ids if it grades objects, and none if it grades whole fields."""
    return project.results.list_segmented_image_ids(batch_id)


def get_regrade_model(project: Project, batch: Batch) -> ModelRecord | None:
    """Return the model that grades new batches, unless it is the one that graded `batch` or a rule is active."""
    active_model = project.models.get_active()
    if active_model is None or active_model.id == batch.model_id or project.rules.get_active():
        return None
    return active_model


def get_batch_image_ids(project: Project, batch_id: int) -> list[int]:
    """Return the ids of the batch's images, in the order added."""
    return project.results.list_image_ids(batch_id)


def get_final_grades(project: Project, batch_id: int, image_id: int | None = None) -> list[FinalGrade]:
    """Return the final grades of a batch, or only those of `image_id`, in the order graded."""
    return project.grades.list_for_batch(batch_id, image_id)


def get_final_grade(project: Project, result_id: int) -> FinalGrade | None:
    """Return the final grade of one result, or None if its batch has been deleted."""
    return project.grades.get(result_id)


def get_latest_final_grades(project: Project, image_ids: Iterable[int]) -> list[FinalGrade]:
    """Return each image's final grades from the newest batch that graded it."""
    return project.grades.list_latest(image_ids)


def get_object_masks(project: Project, final_grades: Iterable[FinalGrade]) -> list[ObjectMask]:
    """Return the mask of each graded object. Every one of `final_grades` must have a nonzero `region`."""
    return [
        ObjectMask.from_bytes(project.samples.get_mask(final_grade.result.sample_id or 0) or b"")
        for final_grade in final_grades
    ]
