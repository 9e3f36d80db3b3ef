"""The ten shape features of Kavitha et al. (2017), as scikit-image's `regionprops` defines them."""

import cv2
import numpy as np

from cellqc.io.region import ObjectMask

# Lengths are in pixels. Orientation is in radians from the vertical, and `centre_offset` is the centroid's
# distance from the field's centre as a fraction of its diagonal.
FEATURE_NAMES = (
    "area",
    "perimeter",
    "centre_offset",
    "equivalent_diameter",
    "major_axis",
    "minor_axis",
    "eccentricity",
    "orientation",
    "solidity",
    "extent",
)

# A boundary pixel's code counts its boundary neighbours, and tells the length that passes through it
# (Benkrid, Crookes and Benkrid, 2000).
_NEIGHBOR_KERNEL = np.array([[10, 2, 10], [2, 1, 2], [10, 2, 10]], np.float32)
_LENGTH_BY_CODE = np.zeros(50)
_LENGTH_BY_CODE[[5, 7, 15, 17, 25, 27]] = 1
_LENGTH_BY_CODE[[21, 33]] = np.sqrt(2)
_LENGTH_BY_CODE[[13, 23]] = (1 + np.sqrt(2)) / 2
_CROSS_KERNEL = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def compute_shape_features(object_mask: ObjectMask, field_shape: tuple[int, int]) -> np.ndarray:
    """Return the features in `FEATURE_NAMES`."""
    mask = np.pad(object_mask.mask, 1).view(np.uint8)
    moments, (x, y) = object_mask.moments, object_mask.centroid
    area = moments["m00"]
    variance_x, variance_y, covariance = (moments[name] / area for name in ("mu20", "mu02", "mu11"))
    minor_variance, major_variance = np.maximum(
        np.linalg.eigvalsh([[variance_x, covariance], [covariance, variance_y]]), 0
    )
    height, width = field_shape
    return np.array(
        [
            area,
            _compute_perimeter(mask),
            np.hypot(x - (width - 1) / 2, y - (height - 1) / 2) / np.hypot(width, height),
            np.sqrt(4 * area / np.pi),
            4 * np.sqrt(major_variance),
            4 * np.sqrt(minor_variance),
            np.sqrt(1 - minor_variance / major_variance) if major_variance else 0.0,
            0.5 * np.arctan2(2 * covariance, variance_y - variance_x),
            area / _compute_convex_area(mask),
            area / object_mask.mask.size,
        ]
    )


def _compute_perimeter(mask: np.ndarray) -> float:
    boundary = mask - cv2.erode(mask, _CROSS_KERNEL)
    codes = cv2.filter2D(boundary, -1, _NEIGHBOR_KERNEL, borderType=cv2.BORDER_CONSTANT)
    return float(_LENGTH_BY_CODE[codes[boundary.view(bool)]].sum())


def _compute_convex_area(mask: np.ndarray) -> int:
    """Count the pixels whose centers lie in the convex hull of the midpoints of the pixels' sides."""
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    corners = cv2.convexHull(np.concatenate(contours))
    doubled_midpoints = (2 * corners + [(-1, 0), (1, 0), (0, -1), (0, 1)]).reshape(-1, 2).astype(np.int32)
    hull = cv2.convexHull(doubled_midpoints)[:, 0] / 2
    top, bottom = hull[:, 1].argmin(), hull[:, 1].argmax()
    hull = np.roll(hull, -top, axis=0)
    bottom_index = (bottom - top) % len(hull)
    sides = hull[: bottom_index + 1], np.vstack([hull[bottom_index:], hull[:1]])[::-1]
    rows = np.arange(np.ceil(hull[0, 1]), hull[bottom_index, 1])
    left, right = np.sort([np.interp(rows, side[:, 1], side[:, 0]) for side in sides], axis=0)
    return int((np.floor(right + 1e-9) - np.ceil(left - 1e-9) + 1).sum())
