"""Storage of colony mask edits, which also updates the image's samples and measurements."""

from collections.abc import Sequence

from cellqc.core.annotation_types import MASK_EDIT_KINDS, Annotation
from cellqc.core.errors import InvalidParameterError
from cellqc.services.measurement.project import MeasurementService, measure_images
from cellqc.services.projects.settings import get_project_recipe, get_segmenter_key
from cellqc.services.segmenters.annotations import Point
from cellqc.services.segmenters.edited_masks import EditOperation, apply_mask_edit, get_edited_masks
from cellqc.services.writes import write_service
from cellqc.storage.annotations import AnnotationRepository
from cellqc.storage.project import Project


@write_service
def edit_masks(
    project: Project,
    image_id: int,
    action_id: str,
    author: str,
    operation: EditOperation,
    points: Sequence[Point],
) -> None:
    """Split, join or delete the masks that the path through (x, y) `points` crosses."""
    annotations, measurement_service = AnnotationRepository(project.database), MeasurementService(project)
    if measurement_service.config.object_type != "colonies":
        raise InvalidParameterError("Only the outlines of colonies can be edited.")
    # Fill the mask cache before the project is locked, since the first segmentation is slow.
    measurement_service.get_object_masks(image_id)
    with project.database.transaction():
        if annotations.has_action(action_id):
            return
        previous_masks = measurement_service.get_object_masks(image_id)
        edited_masks = tuple(mask.to_bytes() for mask in apply_mask_edit(previous_masks, operation, points))
        if get_edited_masks(project, image_id) is None:
            # Undoing the first edit must restore exactly these masks, even if the segmenter has changed
            # since.
            original_masks = tuple(mask.to_bytes() for mask in previous_masks)
            annotations.add(
                image_id, f"{action_id}/before", author, [Annotation("found", masks=original_masks)]
            )
        annotations.add(
            image_id,
            action_id,
            author,
            [Annotation(operation, path={"points": list(points)}, masks=edited_masks)],
        )
        _propagate_masks(project, image_id, measurement_service, edited_masks)
    measure_images(project, images=[image_id])


@write_service
def undo_mask_edit(project: Project, image_id: int, action_id: str, author: str) -> None:
    """Revert the image's latest edit by any author, since each edit depends on the earlier ones."""
    annotations = AnnotationRepository(project.database)
    with project.database.transaction():
        if annotations.has_action(action_id):
            return
        edits = annotations.get_actions_by_image(MASK_EDIT_KINDS).get(image_id, [])
        annotations.undo(image_id, action_id, author, edits[-1].action_id if edits else None)
        if edits:
            edited_masks = get_edited_masks(project, image_id)
            original_masks = annotations.list_for_image(image_id, ["found"], limit=1)[0].masks
            _propagate_masks(
                project,
                image_id,
                MeasurementService(project),
                original_masks if edited_masks is None else edited_masks,
            )
    measure_images(project, images=[image_id])


def _propagate_masks(
    project: Project, image_id: int, measurement_service: MeasurementService, masks: Sequence[bytes]
) -> None:
    segmenter_name = measurement_service.config.segmenter.name
    if segmenter_name == get_segmenter_key(get_project_recipe(project)) or project.samples.list_for_image(
        image_id, segmenter_name
    ):
        project.samples.replace_objects(image_id, segmenter_name, masks)
    project.measurements.invalidate([image_id])
