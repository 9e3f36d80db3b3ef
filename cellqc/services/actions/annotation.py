"""Actions from the Paint page."""

from functools import partial

from cellqc.core.annotation_types import MASK_EDIT_KINDS
from cellqc.core.errors import InvalidParameterError
from cellqc.services.actions.receipts import Receipt, run_once
from cellqc.services.actions.schemas import (
    AddStroke,
    AnnotationAction,
    EditMask,
    IncludeLabeled,
    LabelAnomaly,
    LabelCluster,
    MarkHealthy,
    UndoAnnotation,
)
from cellqc.services.annotation.mask_editing import edit_masks, undo_mask_edit
from cellqc.services.annotation.session import AnnotationSession, get_undoable_kinds
from cellqc.services.segmenters.annotations import create_brush_annotation
from cellqc.services.segmenters.anomaly_reference import mark_healthy, set_labeled_included, sync_normal_areas
from cellqc.storage.project import Project


def apply_annotation_action(
    project: Project, action: AnnotationAction, session: AnnotationSession | None
) -> Receipt:
    """Apply `action` once. The annotation history stores its id, so slow work needs no outer transaction."""
    session = session or AnnotationSession(project)
    image_id, action_id, author = action.image_id, action.id, action.author
    if [image_record.content_hash for image_record in project.samples.list_images([image_id])] != [
        action.content_hash
    ]:
        raise InvalidParameterError(
            "An annotation was not saved, because its image is no longer in the project."
        )
    if session.annotations.has_action(action_id):
        # The server may have stopped between storing the annotation and updating the anomaly reference.
        sync_normal_areas(project)
        return Receipt()
    match action:
        case AddStroke():
            session.add_annotation(
                image_id,
                action_id,
                author,
                create_brush_annotation(action.class_id, action.points, action.radius),
            )
        case LabelCluster():
            session.label_cluster(image_id, action_id, author, action.cluster_index, action.class_id)
        case LabelAnomaly():
            session.label_anomaly(image_id, action_id, author, action.point, action.class_id)
        case MarkHealthy():
            mark_healthy(project, image_id, action.is_healthy, action_id, author)
        case IncludeLabeled():
            # This is a setting, so it has no entry in the annotation history.
            return run_once(
                project, action, partial(set_labeled_included, project, action.is_included, author)
            )
        case EditMask():
            edit_masks(project, image_id, action_id, author, action.operation, action.points)
        case UndoAnnotation() if action.tool in MASK_EDIT_KINDS:
            undo_mask_edit(project, image_id, action_id, author)
        case UndoAnnotation():
            session.undo_annotation(image_id, action_id, author, get_undoable_kinds(action.tool))
    return Receipt()
