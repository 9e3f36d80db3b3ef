"""A subset of Strandmark's morphological features, measured on the objects at each of twenty thresholds."""

import cv2
import numpy as np
from numba import njit

from cellqc.features.texture.engine import count_codes
from cellqc.features.texture.mappings import build_identity_mapping

THRESHOLD_COUNT = 20
# The contribution of each 2 × 2 pattern (Gray 1971). Bits: upper left, upper right, lower left, lower right.
EULER_CONTRIBUTIONS = np.array([0, 1, 1, 0, 1, 0, -2, -1, 1, -2, 0, -1, 0, -1, -1, 0]) / 4
PERIMETER_CONTRIBUTIONS = np.array([0, 1, 1, 1, 1, 1, 2, 1, 1, 2, 1, 1, 1, 1, 1, 0])


def compute_morphology_features(image: np.ndarray) -> np.ndarray:
    """Return, per threshold: object count, area, convex area, mean eccentricity, Euler number and
    perimeter.

    Objects are 8-connected and made of unit squares, so one pixel has convex area 1 and perimeter 4.
    """
    thresholds = np.linspace(image.min(), image.max(), THRESHOLD_COUNT + 2)[1:-1]
    return np.concatenate([_measure_mask((image > threshold).view(np.uint8)) for threshold in thresholds])


def _measure_mask(mask: np.ndarray) -> list[float]:
    label_count, labels = cv2.connectedComponents(mask, connectivity=8)
    padded = cv2.copyMakeBorder(mask, 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    pair_codes = padded[:, :-1] + 2 * padded[:, 1:]
    quad_counts = count_codes(pair_codes[:-1] + 4 * pair_codes[1:], *build_identity_mapping(16))
    moments, convex_area = _measure_objects(labels, label_count - 1)
    x, y, xx, xy, yy = moments[:, 1:].T / moments[:, 0]
    variance_x, variance_y, covariance = xx - x * x, yy - y * y, xy - x * y
    eigenvalue_gap = np.hypot(variance_x - variance_y, 2 * covariance)
    eccentricity = np.sqrt(
        2 * eigenvalue_gap / np.maximum(variance_x + variance_y + eigenvalue_gap, 1e-9)
    ).sum() / max(label_count - 1, 1)
    return [
        label_count - 1,
        moments[:, 0].sum(),
        convex_area,
        eccentricity,
        quad_counts @ EULER_CONTRIBUTIONS,
        quad_counts @ PERIMETER_CONTRIBUTIONS,
    ]


@njit(nogil=True, cache=True)
def _measure_objects(labels: np.ndarray, object_count: int) -> tuple[np.ndarray, float]:
    """Return each object's sums of 1, x, y, x², xy and y², and the total area of the objects' convex
    hulls.
    """
    runs = [(0, 0, 0, 0)][:0]
    for y in range(labels.shape[0]):
        start = 0
        for x in range(1, labels.shape[1] + 1):
            if x == labels.shape[1] or labels[y, x] != labels[y, start]:
                if labels[y, start]:
                    runs.append((labels[y, start] - 1, y, start, x))
                start = x

    moments, top, bottom = (
        np.zeros((object_count, 6)),
        np.full(object_count, labels.shape[0]),
        np.zeros(object_count, np.int64),
    )
    for object_index, y, start, end in runs:
        run_length, run_center = end - start, (start + end - 1) / 2
        for moment, mean in enumerate(
            (1.0, run_center, 1.0 * y, run_center**2 + (run_length**2 - 1) / 12, run_center * y, 1.0 * y * y)
        ):
            moments[object_index, moment] += run_length * mean
        top[object_index], bottom[object_index] = min(top[object_index], y), y + 1

    # Each object's rightmost and negated leftmost x on each horizontal grid line that bounds its rows.
    line_counts = bottom - top + 1
    line_offsets = np.cumsum(line_counts) - line_counts
    extents = np.full((2, line_counts.sum()), -labels.shape[1])
    for object_index, y, start, end in runs:
        for line in range(
            line_offsets[object_index] + y - top[object_index],
            line_offsets[object_index] + y - top[object_index] + 2,
        ):
            extents[0, line], extents[1, line] = max(extents[0, line], end), max(extents[1, line], -start)
    hull_buffer, convex_area = np.empty(labels.shape[0] + 1, np.int64), 0.0
    for side_extents in extents:
        for object_index in range(object_count):
            convex_area += _compute_area_under_hull(
                side_extents[
                    line_offsets[object_index] : line_offsets[object_index] + line_counts[object_index]
                ],
                hull_buffer,
            )
    return moments, convex_area


@njit(nogil=True, cache=True, inline="always")
def _compute_area_under_hull(heights: np.ndarray, hull: np.ndarray) -> float:
    """Return the area under the upper convex hull of `heights`, by Andrew's monotone chain."""
    hull_size = 0
    for current in range(len(heights)):
        while hull_size > 1:
            previous, last = hull[hull_size - 2], hull[hull_size - 1]
            if (heights[last] - heights[previous]) * (current - previous) > (
                heights[current] - heights[previous]
            ) * (last - previous):
                break
            hull_size -= 1
        hull[hull_size] = current
        hull_size += 1
    area = 0.0
    for vertex in range(1, hull_size):
        previous, current = hull[vertex - 1], hull[vertex]
        area += (heights[previous] + heights[current]) * (current - previous) / 2
    return area
