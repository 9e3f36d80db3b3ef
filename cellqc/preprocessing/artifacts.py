"""Detection of image areas that are not culture: dark corners and burnt-in scale bars."""

from itertools import product

import cv2
import numpy as np

from cellqc.preprocessing.morphology import apply_morphology, label_components

# Fractions of the intensity of the field's bright parts.
MAX_UNLIT_FRACTION = 0.15
MAX_DIM_CORNER_FRACTION = 0.78
MAX_BLACK_OVERLAY_FRACTION = 0.3
MIN_WHITE_OVERLAY_LEVEL = 240


def detect_field_of_view(gray: np.ndarray) -> np.ndarray:
    """Return a mask that is false where an eyepiece or a well's wall darkens the corners."""
    stride = max(1, max(gray.shape) // 256)
    illumination = cv2.blur(np.ascontiguousarray(gray[::stride, ::stride]), (3, 3))
    dark_mask = _select_corner_components(
        illumination < MAX_UNLIT_FRACTION * np.quantile(illumination, 0.9)
    ) | _detect_gray_corners(illumination)
    if not dark_mask.any():
        return np.ones(gray.shape, bool)
    # The field stop has a soft edge, whose glare must not count as texture.
    dark_mask = apply_morphology(dark_mask, cv2.MORPH_DILATE, np.ones((7, 7), np.uint8))
    return cv2.resize(dark_mask.view(np.uint8), gray.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) == 0


def _select_corner_components(mask: np.ndarray) -> np.ndarray:
    labels, _ = label_components(mask)
    corner_labels = labels[[0, 0, -1, -1], [0, -1, 0, -1]]
    return np.isin(labels, corner_labels[corner_labels > 0])


def _detect_gray_corners(illumination: np.ndarray) -> np.ndarray:
    """Detect a field stop that stray light makes gray. Unlike dim background, it is uniform up to a
    circular edge.
    """
    illumination, corner_mask = (
        cv2.medianBlur(illumination.astype(np.float32), 5),
        np.zeros(illumination.shape, bool),
    )
    height, width = (-(-side // 2) for side in illumination.shape)
    corner_count = 0
    for row_step, column_step in product((1, -1), repeat=2):
        quadrant = illumination[::row_step, ::column_step][:height, :width]
        corner_level, lit_level = quadrant[0, 0], np.quantile(quadrant, 0.7)
        if corner_level < MAX_DIM_CORNER_FRACTION * lit_level:
            labels, _ = label_components(quadrant < (corner_level + lit_level) / 2)
            stop_mask = labels == labels[0, 0]
            if np.median(quadrant[stop_mask]) - corner_level < 0.2 * (lit_level - corner_level):
                corner_mask[::row_step, ::column_step][:height, :width] |= stop_mask
                corner_count += 1
    return corner_mask & (corner_count > 1 and _is_centered_aperture(corner_mask))


def _is_centered_aperture(stop_mask: np.ndarray) -> bool:
    y, x = np.nonzero(apply_morphology(stop_mask, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
    center = np.linalg.lstsq(np.column_stack([2 * y, 2 * x, np.ones(len(x))]), y**2 + x**2, rcond=None)[0][:2]
    radii = np.hypot(y - center[0], x - center[1])
    is_round = np.median(np.abs(radii - np.median(radii))) < 0.012 * np.median(radii)
    is_wide = np.median(radii) > 0.45 * min(stop_mask.shape)
    return bool(is_round and is_wide and (np.abs(center / stop_mask.shape - 0.5) < 0.25).all())


def detect_scale_bars(gray: np.ndarray) -> np.ndarray:
    """Return a mask of black or white scale bars, horizontal or vertical, and of their labels."""
    bar_mask = np.zeros(gray.shape, bool)
    for overlay_candidates in (
        gray < MAX_BLACK_OVERLAY_FRACTION * np.median(gray[::8, ::8]),
        gray > MIN_WHITE_OVERLAY_LEVEL,
    ):
        bar_mask |= (
            _detect_horizontal_bars(overlay_candidates)
            | _detect_horizontal_bars(np.ascontiguousarray(overlay_candidates.T)).T
        )
    return bar_mask


def _detect_horizontal_bars(overlay_candidates: np.ndarray) -> np.ndarray:
    bar_mask = np.zeros_like(overlay_candidates)
    min_length = max(31, max(overlay_candidates.shape) // 25 | 1)
    line_mask = apply_morphology(overlay_candidates, cv2.MORPH_OPEN, np.ones((1, min_length), np.uint8))
    if not line_mask.any():
        return bar_mask
    for left, top, width, height, area in label_components(line_mask)[1][1:]:
        # A line through a saturated area has similar pixels above or below it.
        flanks = overlay_candidates[
            np.clip([top - 2, top + height + 1], 0, len(overlay_candidates) - 1), left : left + width
        ]
        if width >= 5 * height and area >= 0.9 * width * height and flanks.mean() < 0.25:
            margin = min_length + height
            label_box = np.s_[
                max(0, top - margin) : top + margin, max(0, left - margin) : left + width + margin
            ]
            bar_mask[label_box] = overlay_candidates[label_box]
    return bar_mask
