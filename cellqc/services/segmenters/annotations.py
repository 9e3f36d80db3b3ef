"""Creation of annotations, and their rendering as a label image."""

from collections.abc import Sequence

import cv2
import numpy as np

from cellqc.core.annotation_types import PIXEL_ANNOTATION_KINDS, Annotation
from cellqc.io.region import ObjectMask
from cellqc.services.segmenters.classes import get_segmentation_classes
from cellqc.storage.annotations import AnnotationRepository
from cellqc.storage.project import Project

Point = Sequence[float]
# Annotations are rendered, for training and display, with at most this side length.
_MAX_WORKING_SIDE_PX = 1536
# The `shift` argument of OpenCV's drawing functions, for subpixel coordinates.
_FRACTIONAL_BITS = 4


def get_working_shape(shape: tuple[int, int]) -> tuple[int, int]:
    scale = min(1, _MAX_WORKING_SIDE_PX / max(shape))
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def create_brush_annotation(class_id: int | None, points: Sequence[Point], radius: float) -> Annotation:
    """Return a brush stroke through (x, y) `points`, in image pixels. A `class_id` of None erases."""
    path = {"radius": radius, "points": [[x, y] for x, y in points]}
    return Annotation("erase" if class_id is None else "paint", class_id, path)


def create_area_annotation(class_id: int | None, mask: np.ndarray) -> Annotation:
    """Return an annotation of `mask`, which spans the image at any resolution. A `class_id` of None marks
    it normal.
    """
    return Annotation(
        "normal" if class_id is None else "paint", class_id, masks=(ObjectMask(0, 0, mask).to_bytes(),)
    )


def render_annotations(
    project: Project, image_id: int, shape: tuple[int, int], full_size: bool = False
) -> np.ndarray:
    """Return the uint8 label image for an image of `shape`: 0 is unannotated, and classes start at 1."""
    label_by_class_id = {
        class_id: label_value for label_value, class_id in enumerate(get_segmentation_classes(project), 1)
    }
    label_image = np.zeros(shape if full_size else get_working_shape(shape), np.uint8)
    for annotation in AnnotationRepository(project.database).list_for_image(image_id, PIXEL_ANNOTATION_KINDS):
        label_value = 0 if annotation.class_id is None else label_by_class_id.get(annotation.class_id)
        if label_value is None:
            continue
        if annotation.path:
            scale = label_image.shape[1] / shape[1]
            draw_path(
                label_image,
                np.multiply(annotation.path["points"], scale),
                annotation.path["radius"] * scale,
                label_value,
            )
        else:
            np.copyto(label_image, label_value, where=get_annotation_mask(annotation, label_image.shape))
    return label_image


def get_annotation_mask(annotation: Annotation, shape: tuple[int, ...]) -> np.ndarray:
    mask = ObjectMask.from_bytes(annotation.masks[0]).mask.view(np.uint8)
    return cv2.resize(mask, shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT).view(bool)


def draw_path(canvas: np.ndarray, points: np.ndarray, radius: float, value: int) -> None:
    """Draw a polyline on `canvas`. `points` are (x, y), with the center of the first pixel at (0.5, 0.5)."""
    # A polyline needs two points, so repeat the first in case it is the only one.
    fixed_point_vertices = np.round((np.vstack([points[:1], points]) - 0.5) * 2**_FRACTIONAL_BITS).astype(
        np.int32
    )
    cv2.polylines(
        canvas,
        [fixed_point_vertices],
        False,
        (value,),
        max(1, round(2 * radius)),
        cv2.LINE_8,
        _FRACTIONAL_BITS,
    )
