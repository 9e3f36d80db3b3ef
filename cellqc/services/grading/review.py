"""Manual review of a batch's grades."""

from collections import Counter
from datetime import timedelta

from cellqc.core.record_types import Batch
from cellqc.core.timestamps import to_local_time
from cellqc.core.types import FinalGrade, FinalState
from cellqc.services.grading.mosaic_grades import get_mosaic_grade, list_represented_grades
from cellqc.services.labeling.session import REVIEW_VIEW, LabelingSession
from cellqc.services.projects.classes import get_bad_classes
from cellqc.services.writes import write_service
from cellqc.storage.project import Project


def create_review_session(project: Project, author: str) -> LabelingSession:
    """Return the session whose undo stack holds the reviews of `author`."""
    return LabelingSession(project, author, REVIEW_VIEW)


def is_grade_hidden(final_grade: FinalGrade) -> bool:
    """Return whether this is an unanswered spot check, whose grade must not be shown."""
    return final_grade.result.spot_check and final_grade.state == "waiting"


@write_service
def submit_review(
    project: Project, final_grade: FinalGrade, class_name: str | None, author: str, note: str = ""
) -> None:
    """Store a reviewer's grade, for every field if the result is a mosaic's. None marks them unusable."""
    assert final_grade.result.sample_id
    # The first sample identifies the undo step.
    sample_ids = [final_grade.result.sample_id]
    if mosaic_grade := get_mosaic_grade(project, final_grade):
        sample_ids += [
            sample.id for sample in project.samples.list_by_segmenter(image_ids=mosaic_grade.image_ids)
        ]
    is_hidden = is_grade_hidden(final_grade)
    create_review_session(project, author).label_samples(
        dict.fromkeys(sample_ids, class_name),
        dict.fromkeys(sample_ids, final_grade.suggestion) if final_grade.suggestion and not is_hidden else {},
        spot_check_ids=sample_ids if is_hidden else [],
        note=note,
    )


@write_service
def mark_field_unusable(project: Project, image_id: int, author: str) -> None:
    """Exclude a field and all its colonies or cells from every result."""
    create_review_session(project, author).label_samples(
        {project.samples.list_for_image(image_id)[0].id: None}
    )


def count_final_grades(project: Project, batch: Batch) -> dict[tuple[FinalState | None, str], int]:
    """Return counts keyed by (None, class) for each class, then by (state, "") for each state without a
    class. A mosaic counts once.
    """
    counts: Counter[tuple[FinalState | None, str]] = Counter(
        {(None, class_name): 0 for class_name in project.classes.list_names()}
    )
    for (state, grade), count in project.grades.count_by_state_and_grade(batch.id).items():
        counts[(None, grade) if grade else (state, "")] += count
    counts.subtract(
        (None, final_grade.grade) if final_grade.grade else (final_grade.state, "")
        for final_grade in list_represented_grades(project, batch.id)
    )
    return dict(sorted((+counts).items(), key=lambda item: item[0][0] is not None))


def get_review_page(
    project: Project,
    batch: Batch,
    offset: int,
    page_size: int,
    state: FinalState | None = None,
    grade: str | None = None,
) -> list[FinalGrade]:
    """Return one page of a batch. Results that await review come first, starting with those that may be
    bad. A mosaic is listed once.
    """
    current_by_model_name, bad_names = (
        project.models.get_current_class_names(batch.model_id or 0),
        get_bad_classes(project),
    )
    critical_classes = [
        model_name for model_name, current_name in current_by_model_name.items() if current_name in bad_names
    ]
    excluded_ids = [final_grade.result.id or 0 for final_grade in list_represented_grades(project, batch.id)]
    return project.grades.get_page(batch.id, offset, page_size, state, grade, critical_classes, excluded_ids)


def compute_weekly_agreement(project: Project, model_id: int) -> dict[str, tuple[int, int]]:
    """Return (agreed count, answered count) of the model's spot checks, by the date of each week's Monday."""
    results = {
        result.sample_id: result for result in project.results.list_spot_checks(model_id) if result.sample_id
    }
    first_blind_labels = {
        # The fields of a mosaic are one spot check.
        results[label.sample_id].specimen
        if results[label.sample_id].field_count > 1
        else label.sample_id: label
        for label in reversed(project.labels.get_history(results))
        if label.blind and label.name
    }
    current_names = project.models.get_current_class_names(model_id)
    counts_by_week: dict[str, tuple[int, int]] = {}
    for label in sorted(first_blind_labels.values(), key=lambda label: label.id):
        day = to_local_time(label.time).date()
        monday = str(day - timedelta(day.weekday()))
        agreed_count, total_count = counts_by_week.get(monday, (0, 0))
        counts_by_week[monday] = (
            agreed_count + (current_names.get(results[label.sample_id].grade) == label.name),
            total_count + 1,
        )
    return counts_by_week
