"""Cut a large field into a grid of subwindows, leaving out the empty and the blurred."""

from itertools import pairwise, product

import cv2
import numpy as np

from cellqc.core.errors import InvalidParameterError
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask

# The ratio of structure (detail at quarter resolution) to noise (detail at full resolution) is 0.095 in white
# noise. A window is empty below the first ratio, or below the second if it is also faint for its field.
MIN_STRUCTURE_RATIO = 0.13
MIN_FAINT_STRUCTURE_RATIO = 0.6
FAINT_FRACTION = 0.4
# In gray levels.
MIN_DETAIL_RMS = 0.01
# A fraction of the median window's sharpness.
MIN_SHARPNESS_FRACTION = 1 / 3


def find_subwindows(
    image: ImageData, grid: int = 4, smallest: int = 256, drop: bool = True
) -> list[ObjectMask]:
    """Return up to `grid` × `grid` windows, fewer if their shorter side would be under `smallest` pixels.

    An image too small to split is one window, which is never dropped.
    """
    if grid < 1 or smallest < 16:
        raise InvalidParameterError(
            "Subwindows need a grid of at least 1 and a smallest side of at least 16 pixels."
        )
    windows_per_side = max(min(grid, min(image.shape) // smallest), 1)
    row_bounds, column_bounds = (
        pairwise([side * index // windows_per_side for index in range(windows_per_side + 1)])
        for side in image.shape
    )
    windows = [
        ObjectMask(top, left, np.ones((bottom - top, right - left), bool))
        for (top, bottom), (left, right) in product(row_bounds, column_bounds)
    ]
    if windows_per_side == 1 or not drop:
        return windows
    usable_mask = _select_usable_windows(
        np.array([_compute_octave_detail(image.gray[window.box]) for window in windows])
    )
    return [window for window, is_usable in zip(windows, usable_mask, strict=True) if is_usable]


def _compute_octave_detail(image: np.ndarray) -> list[float]:
    """Return the RMS of the finest detail at full, half, quarter and eighth resolution."""
    details = []
    for _ in range(4):
        details.append(cv2.norm(image, cv2.GaussianBlur(image, (0, 0), 1)) / image.size**0.5)
        image = cv2.pyrDown(image)
    return details


def _select_usable_windows(details: np.ndarray) -> np.ndarray:
    noise, fine, structure, coarse = details.T
    is_faint = structure < FAINT_FRACTION * np.quantile(structure, 0.75)
    has_content = structure > np.maximum(
        np.where(is_faint, MIN_FAINT_STRUCTURE_RATIO, MIN_STRUCTURE_RATIO) * noise, MIN_DETAIL_RMS
    )
    if not has_content.any():
        return has_content
    sharpness = fine / np.maximum(coarse, MIN_DETAIL_RMS)
    return has_content & (sharpness >= MIN_SHARPNESS_FRACTION * np.median(sharpness[has_content]))
