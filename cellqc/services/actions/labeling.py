"""Actions from the Label page and from review."""

from cellqc.core.errors import InvalidParameterError
from cellqc.services.actions.receipts import Receipt
from cellqc.services.actions.schemas import (
    LabelingAction,
    LabelSamples,
    RejectMachineLabels,
    SetExamples,
    SkipSamples,
    UndoLabel,
)
from cellqc.services.grading.review import submit_review
from cellqc.services.labeling.session import LabelingSession
from cellqc.services.projects.classes import set_class_examples
from cellqc.storage.project import Project


def apply_labeling_action(project: Project, action: LabelingAction) -> Receipt | None:
    """Call this inside `run_once`, since it is not idempotent."""
    try:
        image_ids = [project.samples.get(sample_id).image_id for sample_id in action.sample_ids]
    except IndexError:
        raise InvalidParameterError(
            "An answer was not saved, because its image is no longer in the project."
        ) from None
    session = LabelingSession(project, action.author, action.view)
    match action:
        case LabelSamples():
            _label_samples(session, action, image_ids[0])
        case SkipSamples():
            session.skip_samples(action.sample_ids)
        case RejectMachineLabels():
            session.reject_machine_labels(action.sample_ids)
        case SetExamples():
            set_class_examples(project, action.class_name, action.sample_ids, action.author)
        case UndoLabel():
            if (undo_result := session.undo_step(action.sample_ids[0])) is None:
                return Receipt("Nothing to undo")
            sample_count = len(undo_result.sample_ids)
            return Receipt(
                f"Took back {sample_count:,} image{'s' * (sample_count != 1)} {undo_result.description}",
                undo_result.sample_ids,
            )
    return None


def _label_samples(session: LabelingSession, action: LabelSamples, image_id: int) -> None:
    project = session.project
    final_grades = project.grades.list_for_batch(action.batch_id, image_id) if action.batch_id else []
    for final_grade in final_grades:
        if final_grade.result.sample_id == action.sample_ids[0]:
            submit_review(project, final_grade, action.class_names[0], action.author, action.note)
            return
    # An answer from review is still a label if its batch has been deleted since.
    suggestions = zip(action.sample_ids, action.shown_suggestions, strict=True)
    session.label_samples(
        dict(zip(action.sample_ids, action.class_names, strict=True)),
        {sample_id: name for sample_id, name in suggestions if name},
        note=action.note,
    )
