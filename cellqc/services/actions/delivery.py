"""The entry point for an action from a browser."""

from functools import partial
from typing import TYPE_CHECKING

from cellqc.core.errors import CellQCError, InvalidParameterError, WeightsUnavailableError, WorkspaceError
from cellqc.services.actions.labeling import apply_labeling_action
from cellqc.services.actions.receipts import Receipt, find_receipt, run_once
from cellqc.services.actions.schemas import AnnotationAction, LabelingAction
from cellqc.services.writes import write_service
from cellqc.storage.project import Project

if TYPE_CHECKING:
    from cellqc.services.annotation.session import AnnotationSession

# The action itself is valid, and may succeed once the disk or the encoder is available.
RETRYABLE_ERRORS = (WorkspaceError, WeightsUnavailableError, OSError, MemoryError)


@write_service
def apply_action(
    project: Project,
    action: LabelingAction | AnnotationAction,
    author: str,
    annotation_session: "AnnotationSession | None" = None,
) -> Receipt:
    """Apply `action` under `action.author`, unless it has been processed already, and return its receipt.

    `author` is the user whose page delivers it. `annotation_session` supplies cached tokens to an annotation action.
    An action that can never succeed gets a receipt with the reason. `RETRYABLE_ERRORS` propagate.
    """
    if action.project_id != project.id:
        raise InvalidParameterError("An action for another project was not saved.")
    try:
        if isinstance(action, LabelingAction):
            return run_once(project, action, partial(apply_labeling_action, project, action))
        # Deferred, because it imports scikit-learn and every page imports this module.
        from cellqc.services.actions.annotation import apply_annotation_action

        return find_receipt(project, action.id) or apply_annotation_action(
            project, action, annotation_session
        )
    except RETRYABLE_ERRORS:
        raise
    except CellQCError as error:
        # Storing the rejection stops a duplicate from succeeding later, out of order.
        return run_once(project, action, partial(Receipt, str(error)))
