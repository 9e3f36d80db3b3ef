"""Manual edits of colony masks: split, join and delete."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np
from scipy import ndimage

from cellqc.core.annotation_types import MASK_EDIT_KINDS
from cellqc.core.errors import InvalidParameterError
from cellqc.io.region import ObjectMask, extract_object_masks
from cellqc.services.segmenters.annotations import Point, draw_path
from cellqc.storage.annotations import AnnotationRepository
from cellqc.storage.project import Project

EditOperation = Literal["split", "join", "delete"]
# A part with a smaller fraction of the colony's area is an accidental sliver.
_MIN_PART_FRACTION = 0.01


def get_edited_masks(project: Project, image_id: int) -> tuple[bytes, ...] | None:
    """Return the image's masks after the last edit, or None if there is no edit."""
    return next(
        (
            edit.masks
            for edit in AnnotationRepository(project.database).list_for_image(
                image_id, MASK_EDIT_KINDS, limit=1
            )
        ),
        None,
    )


def apply_mask_edit(
    object_masks: Sequence[ObjectMask], operation: EditOperation, points: Sequence[Point]
) -> list[ObjectMask]:
    """Return the masks after applying `operation` to those that the path through (x, y) `points` crosses."""
    path_masks = [_intersect_path(object_mask, points) for object_mask in object_masks]
    crossed_masks = [
        object_mask
        for object_mask, path_mask in zip(object_masks, path_masks, strict=True)
        if path_mask.any()
    ]
    if operation == "split":
        split_masks = [
            part
            for object_mask, path_mask in zip(object_masks, path_masks, strict=True)
            for part in _split_mask(object_mask, path_mask)
        ]
        if len(split_masks) == len(object_masks):
            raise InvalidParameterError("To split a colony, draw right across it, from outside to outside.")
        return split_masks
    if operation == "join":
        if len(crossed_masks) < 2:
            raise InvalidParameterError("To join colonies, draw from inside one to inside the other.")
        return [
            _join_masks(crossed_masks) if object_mask is crossed_masks[0] else object_mask
            for object_mask in object_masks
            if object_mask not in crossed_masks[1:]
        ]
    if not crossed_masks:
        raise InvalidParameterError("To delete an outline, click inside it.")
    return [object_mask for object_mask in object_masks if object_mask not in crossed_masks]


def _intersect_path(object_mask: ObjectMask, points: Sequence[Point]) -> np.ndarray:
    path_mask = np.zeros(object_mask.mask.shape, np.uint8)
    draw_path(path_mask, np.subtract(points, (object_mask.left, object_mask.top)), 0, 1)
    return path_mask.view(bool) & object_mask.mask


def _split_mask(object_mask: ObjectMask, path_mask: np.ndarray) -> list[ObjectMask]:
    if not path_mask.any():
        return [object_mask]
    component_labels = cv2.connectedComponents(
        (object_mask.mask & ~path_mask).view(np.uint8), connectivity=4
    )[1]
    is_large_component = np.bincount(component_labels.ravel()) >= _MIN_PART_FRACTION * object_mask.mask.sum()
    is_large_component[0] = False
    if is_large_component.sum() < 2:
        return [object_mask]
    # Assign the path's pixels and any slivers to the nearest part, so that no area is lost.
    nearest_indices = ndimage.distance_transform_edt(
        ~is_large_component[component_labels], return_distances=False, return_indices=True
    )
    return [
        ObjectMask(part.top + object_mask.top, part.left + object_mask.left, part.mask)
        for part in extract_object_masks(component_labels[tuple(nearest_indices)] * object_mask.mask)
    ]


def _join_masks(object_masks: Sequence[ObjectMask]) -> ObjectMask:
    top, left = (
        min(object_mask.top for object_mask in object_masks),
        min(object_mask.left for object_mask in object_masks),
    )
    bottom, right = (max(object_mask.box[axis].stop for object_mask in object_masks) for axis in (0, 1))
    mask = np.zeros((bottom - top, right - left), bool)
    for object_mask in object_masks:
        mask[ObjectMask(object_mask.top - top, object_mask.left - left, object_mask.mask).box] |= (
            object_mask.mask
        )
    return ObjectMask(top, left, mask)
