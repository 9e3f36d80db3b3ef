"""Haralick's 13 texture features, at 256 levels and distance 1, averaged over four directions.

Haralick, Shanmugam and Dinstein (1973), "Textural features for image classification". Entropies are in bits.
"""

import cv2
import numpy as np

from cellqc.core.errors import UnusableImageError

FEATURE_NAMES = (
    "energy",
    "contrast",
    "correlation",
    "variance",
    "homogeneity",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "entropy",
    "difference_variance",
    "difference_entropy",
    "information_correlation_1",
    "information_correlation_2",
)
# (row, column) offsets.
NEIGHBOR_OFFSETS = ((0, 1), (1, 1), (1, 0), (1, -1))


def compute_haralick_features(gray: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """Return `FEATURE_NAMES` for an image on 0–255, from the pixel pairs inside `mask`."""
    # Numba is slow to import, and pages need only the names.
    from cellqc.features.cooccurrence import compute_matrix_features, count_pairs

    levels = np.ascontiguousarray(gray) if gray.dtype == np.uint8 else cv2.convertScaleAbs(gray)
    mask = None if mask is None else np.ascontiguousarray(mask)
    matrices = (
        count_pairs(levels, mask, row_offset, column_offset) for row_offset, column_offset in NEIGHBOR_OFFSETS
    )
    min_level, max_level = int(levels.min()), int(levels.max())
    direction_features = [
        compute_matrix_features(counts, min_level, max_level) for counts in matrices if counts.any()
    ]
    if not direction_features:
        raise UnusableImageError("The region is a single pixel, which has no texture.")
    return np.mean(direction_features, axis=0)
