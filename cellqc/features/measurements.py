"""Model-free measurements of a field and its objects: counts, sizes, shapes and textures."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cellqc.features import haralick, shape
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask
from cellqc.preprocessing.artifacts import detect_field_of_view
from cellqc.segmentation.classical.texture_energy import apply_gaussian_blur

MEASUREMENT_NAMES = (*shape.FEATURE_NAMES, "circularity", "edge_sharpness", *haralick.FEATURE_NAMES)
COLUMNS = ("x", "y", "cut_by_frame", *MEASUREMENT_NAMES)
# The power of the pixel size that turns each into micrometres.
LENGTH_EXPONENTS = {"area": 2, "perimeter": 1, "equivalent_diameter": 1, "major_axis": 1, "minor_axis": 1}
_COLUMN_EXPONENTS = np.array([LENGTH_EXPONENTS.get(name, 0) for name in COLUMNS], float)
# A mask's contour lies within this distance of the true edge.
EDGE_TOLERANCE_PX = 4
_EDGE_KERNEL = np.ones((2 * EDGE_TOLERANCE_PX + 1,) * 2, np.uint8)
# Gradients are computed in strips that fit the CPU cache. The margin is the filter radius of
# `_compute_max_gradient`.
_STRIP_HEIGHT_PX, _STRIP_MARGIN_PX = 128, 5 + EDGE_TOLERANCE_PX


@dataclass(frozen=True, eq=False)
class ObjectMeasurements:
    """`values` has a row of `COLUMNS` for each object, in pixels."""

    values: np.ndarray
    confluence: float


class ObjectMeasurer:
    """Measures the objects of one field, from maps that are computed once.

    Black corners are outside the field if `is_transmitted_light`, but not in fluorescence. For a mosaic,
    `visible` gives the photographed area instead.
    """

    def __init__(
        self, image: ImageData, is_transmitted_light: bool = True, visible: np.ndarray | None = None
    ) -> None:
        self.gray = image.gray
        if visible is None:
            visible = detect_field_of_view(self.gray) if is_transmitted_light else np.ones(image.shape, bool)
        self.visible = visible
        # False along the image border and black corners, where a contour is not a true edge of the object.
        self.interior_mask = np.zeros_like(self.visible)
        self.interior_mask[1:-1, 1:-1] = cv2.erode(self.visible.view(np.uint8), _EDGE_KERNEL)[1:-1, 1:-1]
        self.max_gradient = np.empty_like(self.gray)
        for top in range(0, len(self.gray), _STRIP_HEIGHT_PX):
            top_margin = min(top, _STRIP_MARGIN_PX)
            strip = _compute_max_gradient(
                self.gray[top - top_margin : top + _STRIP_HEIGHT_PX + _STRIP_MARGIN_PX]
            )
            self.max_gradient[top : top + _STRIP_HEIGHT_PX] = strip[
                top_margin : top_margin + _STRIP_HEIGHT_PX
            ]

    def measure_object(self, object_mask: ObjectMask) -> list[float]:
        """Return a row of `COLUMNS`, with NaN where the object is too small or too truncated to measure."""
        gray, mask = self.gray[object_mask.box], object_mask.mask.astype(np.uint8)
        contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        x, y = (np.concatenate(contours)[:, 0] + (object_mask.left, object_mask.top)).T
        is_true_edge, brightness = self.interior_mask[y, x], cv2.mean(gray, mask)[0]
        sharpness = (
            self.max_gradient[y, x][is_true_edge].mean() / brightness
            if is_true_edge.any() and brightness > 0
            else np.nan
        )
        geometry = shape.compute_shape_features(object_mask, self.gray.shape)
        area, perimeter = geometry[:2]
        circularity = min(1.0, 4 * np.pi * area / perimeter**2) if perimeter else 1.0
        has_pairs = len(x) > len(contours)
        texture = (
            haralick.compute_haralick_features(gray, object_mask.mask)
            if has_pairs
            else [np.nan] * len(haralick.FEATURE_NAMES)
        )
        return [*object_mask.centroid, not is_true_edge.all(), *geometry, circularity, sharpness, *texture]


def _compute_max_gradient(gray: np.ndarray) -> np.ndarray:
    """Return the maximum gradient magnitude near each pixel."""
    smoothed = apply_gaussian_blur(gray, 1.5)
    gradient_magnitude = cv2.magnitude(
        *(cv2.Sobel(smoothed, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    )
    return cv2.dilate(gradient_magnitude, _EDGE_KERNEL)


def measure_field(
    image: ImageData, object_masks: Sequence[ObjectMask], is_transmitted_light: bool = True
) -> ObjectMeasurements:
    measurer = ObjectMeasurer(image, is_transmitted_light)
    values = np.array([measurer.measure_object(object_mask) for object_mask in object_masks], float).reshape(
        -1, len(COLUMNS)
    )
    covered_area = sum(
        np.count_nonzero(object_mask.mask & measurer.visible[object_mask.box]) for object_mask in object_masks
    )
    return ObjectMeasurements(
        values, min(1.0, int(covered_area) / max(int(np.count_nonzero(measurer.visible)), 1))
    )


def convert_to_micrometers(values: np.ndarray, pixel_size_um: float) -> np.ndarray:
    """Convert the lengths and areas in rows of `COLUMNS`. Positions stay in pixels."""
    return values * pixel_size_um**_COLUMN_EXPONENTS
