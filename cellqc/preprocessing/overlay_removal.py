"""Masking and inpainting of what is not culture: scale bars, text, banners, dark corners and missing
tiles.
"""

import cv2
import numpy as np

from cellqc.io.image_data import ImageData
from cellqc.io.region import memoize_on
from cellqc.preprocessing.artifacts import MAX_UNLIT_FRACTION, detect_field_of_view
from cellqc.preprocessing.morphology import apply_morphology
from cellqc.preprocessing.overlay_detection import detect_overlays

# A larger image is subsampled with a stride of 2 to 4, which does not blend overlays with their surroundings.
DETECTION_SIDE_PX, MAX_STRIDE = 1100, 4
# A smaller image is a crop, such as one cell, whose dark corners are content.
MIN_CORNER_DETECTION_SIDE_PX = 200


def get_visibility_mask(image: ImageData, shape: tuple[int, int], *, hide_corners: bool = True) -> np.ndarray:
    """Return a mask of `shape` that is true where `image` shows culture. Dark corners are false if
    `hide_corners`.
    """
    hidden = memoize_on(image, ("hidden", hide_corners), lambda: _detect_hidden_pixels(image, hide_corners))
    if not hidden.any():
        return np.ones(shape, bool)
    return cv2.resize(hidden.view(np.uint8) * 255, shape[::-1], interpolation=cv2.INTER_LINEAR) < 64


def remove_artifacts(image: ImageData, *, hide_corners: bool = True) -> tuple[ImageData, np.ndarray]:
    """Return `image` with everything that is not culture inpainted, and its visibility mask, both at full
    size.
    """
    visible = get_visibility_mask(image, image.shape, hide_corners=hide_corners)
    if visible.all():
        return image, visible
    return ImageData(inpaint_hidden_pixels(image.pixels, visible), image.kind, image.pixel_size_um), visible


def inpaint_hidden_pixels(pixels: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """Return `pixels` with each hidden pixel replaced by its reflection across the nearest visible edge."""
    if visible.all() or not visible.any():
        return pixels
    hidden = ~visible
    boundary = apply_morphology(hidden, cv2.MORPH_DILATE, np.ones((3, 3), np.uint8)) & visible
    _, nearest_labels = cv2.distanceTransformWithLabels(
        (~boundary).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    hidden_points = np.argwhere(hidden)
    boundary_points = np.argwhere(boundary)[nearest_labels[hidden] - 1]
    mirrored_points = np.clip(2 * boundary_points - hidden_points, 0, np.subtract(visible.shape, 1))
    source_points = np.where(visible[*mirrored_points.T][:, None], mirrored_points, boundary_points)
    inpainted = pixels.copy()
    inpainted[hidden] = pixels[*source_points.T]
    return inpainted


def _detect_hidden_pixels(image: ImageData, hide_corners: bool) -> np.ndarray:
    stride = min(-(-max(image.shape) // DETECTION_SIDE_PX), MAX_STRIDE)
    gray = cv2.convertScaleAbs(np.ascontiguousarray(image.gray[::stride, ::stride]))
    if gray.min() == gray.max():
        return np.ones(gray.shape, bool)
    overlay_mask = detect_overlays(gray)
    if overlay_mask.any():
        overlay_mask = apply_morphology(overlay_mask, cv2.MORPH_DILATE, np.ones((5, 5), np.uint8))
        gray = np.where(
            overlay_mask, np.median(gray[~overlay_mask][::16]) if not overlay_mask.all() else 0, gray
        )
    return overlay_mask | _detect_dark_corners(gray.astype(np.float32)) if hide_corners else overlay_mask


def _detect_dark_corners(gray: np.ndarray) -> np.ndarray:
    """Detect the shadow of an eyepiece or a wall, provided that the remaining field is large and lit
    throughout.
    """
    field_mask = (
        detect_field_of_view(gray)
        if min(gray.shape) >= MIN_CORNER_DETECTION_SIDE_PX
        else np.ones(gray.shape, bool)
    )
    if field_mask.all():
        return ~field_mask
    low_level, high_level = (
        np.quantile(gray[::4, ::4][field_mask[::4, ::4]], [0.1, 0.9]) if field_mask.mean() > 0.3 else (0, 1)
    )
    return ~field_mask & (low_level > MAX_UNLIT_FRACTION * high_level)
