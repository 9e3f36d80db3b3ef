"""Object outlines and segmentations drawn on a preview of a field."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import ImageColor

from cellqc.core.types import Finding
from cellqc.io.region import ObjectMask
from cellqc.reports.colors import ORANGE
from cellqc.reports.segmentation_colors import assign_segmentation_colors
from cellqc.segmentation.semantic.result import SegmentationClass, SemanticSegmentation

MAX_BOLD_OUTLINES = 20
# More numbers would hide the image.
MAX_NUMBERED_OBJECTS = 100
# The circle that marks a finding. Its radius is a fraction of the specimen's longer side.
FINDING_COLOR, FINDING_RADIUS_FRACTION = ORANGE, 0.06
FONT = cv2.FONT_HERSHEY_SIMPLEX
BLACK, WHITE = (0, 0, 0), (255, 255, 255)
_OPACITY_BY_ROLE = {"differentiated": 0.5, "feeder": 0.2, "other": 0.22}


def draw_outlines(
    rgb_preview: np.ndarray,
    object_masks: Sequence[ObjectMask],
    colors: Sequence[str] | str,
    scale: float = 1.0,
    *,
    object_numbers: Sequence[int] = (),
) -> np.ndarray:
    """Return a uint8 RGB copy of `rgb_preview` with the contours of each object, its holes and its
    nucleus.

    `colors` is a CSS color for each object, or one for all. `scale` is the preview's width divided by the
    field's. `object_numbers` are drawn on the objects.
    """
    canvas = np.clip(rgb_preview, 0, 255).astype(np.uint8, order="C")
    # A grade's color must be visible, but among many small objects a bold line would hide the cells.
    line_width = max(1, round(max(canvas.shape) / (280 if len(object_masks) <= MAX_BOLD_OUTLINES else 500)))
    colors = [colors] * len(object_masks) if isinstance(colors, str) else colors
    for object_mask, color in zip(object_masks, colors, strict=True):
        for mask in (object_mask.mask, object_mask.nucleus_mask):
            if mask is not None:
                offset = (object_mask.left, object_mask.top)
                contours, _ = cv2.findContours(
                    _erode_mask(mask, round((line_width + 1) / 2 / scale)),
                    cv2.RETR_LIST,
                    cv2.CHAIN_APPROX_SIMPLE,
                    offset=offset,
                )
                polylines = [((contour + 0.5) * scale).astype(np.int32) for contour in contours]
                cv2.polylines(canvas, polylines, True, ImageColor.getrgb(color)[:3], line_width, cv2.LINE_AA)
    if object_numbers:
        for object_number, object_mask in zip(object_numbers, object_masks, strict=True):
            font_scale = max(0.4, max(canvas.shape) / 2000, 0.7 * (len(object_masks) <= MAX_BOLD_OUTLINES))
            is_too_small = min(object_mask.mask.shape) * scale < 60 * font_scale
            top_right = np.array([object_mask.box[1].stop, object_mask.top])
            _draw_text(
                canvas,
                str(object_number),
                (top_right if is_too_small else find_innermost_point(object_mask)) * scale,
                font_scale,
            )
    return canvas


def draw_findings(rgb_preview: np.ndarray, findings: Sequence[Finding]) -> np.ndarray:
    """Return a copy of a specimen's uint8 preview, with a circle around each of `findings`."""
    canvas, line_width = rgb_preview.copy(), max(2, round(max(rgb_preview.shape) / 160))
    for finding in findings:
        center = np.rint(np.multiply(finding.location, canvas.shape[1::-1])).astype(int).tolist()
        radius = round(FINDING_RADIUS_FRACTION * max(canvas.shape))
        cv2.circle(canvas, center, radius, ImageColor.getrgb(FINDING_COLOR)[:3], line_width, cv2.LINE_AA)
    return canvas


def _erode_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    """Erode `mask`, so that the contour of an adjacent object, such as the next subwindow, does not
    overdraw its own.
    """
    uint8_mask, kernel = mask.astype(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)
    eroded = cv2.erode(uint8_mask, kernel, borderValue=(0,))
    return eroded if 2 * eroded.sum() > uint8_mask.sum() else uint8_mask


def find_innermost_point(object_mask: ObjectMask) -> np.ndarray:
    """Return the (x, y) farthest from the boundary. Unlike the centroid, it is inside a crescent or a
    ring.
    """
    distances = cv2.distanceTransform(np.pad(object_mask.mask, 1).view(np.uint8), cv2.DIST_L2, 3)
    return np.add(cv2.minMaxLoc(distances)[3], (object_mask.left - 1, object_mask.top - 1))


def _draw_text(canvas: np.ndarray, text: str, center: np.ndarray, font_scale: float) -> None:
    (width, height), _ = cv2.getTextSize(text, FONT, font_scale, 1)
    left = int(np.clip(center[0] - width / 2, 0, max(0, canvas.shape[1] - width)))
    bottom = int(max(height, center[1] + height / 2))
    cv2.rectangle(canvas, (left - 1, bottom - height), (left + width + 1, bottom + 2), BLACK, -1)
    cv2.putText(canvas, text, (left, bottom), FONT, font_scale, WHITE, 1, cv2.LINE_AA)


def draw_segmentation(rgb_preview: np.ndarray, segmentation: SemanticSegmentation) -> np.ndarray:
    """Return a copy of a uint8 preview, tinted with the class colors of `segmentation`.

    Background and colony are not tinted: contours show the colonies, and the other classes should stand
    out.
    """
    labels = cv2.resize(segmentation.labels, rgb_preview.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    canvas, classes = rgb_preview.copy(), segmentation.classes
    for label, (segmentation_class, color) in enumerate(
        zip(classes, assign_segmentation_colors(classes), strict=True), 1
    ):
        if opacity := _OPACITY_BY_ROLE.get(segmentation_class.role):
            class_mask = labels == label
            canvas[class_mask] = canvas[class_mask] * (1 - opacity) + np.multiply(
                ImageColor.getrgb(color), opacity
            )
    return canvas


def get_segmentation_legend(classes: Sequence[SegmentationClass]) -> dict[str, str]:
    """Return the colors that `draw_segmentation` uses, by class name."""
    pairs = zip(classes, assign_segmentation_colors(classes), strict=True)
    return {
        segmentation_class.name: color
        for segmentation_class, color in pairs
        if segmentation_class.role in _OPACITY_BY_ROLE
    }
