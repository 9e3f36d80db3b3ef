"""The typical size and brightness of a field's nuclei, from which the segmenter derives its parameters."""

from typing import NamedTuple

import cv2
import numpy as np
from skimage.filters import threshold_otsu

from cellqc.segmentation.classical.fluorescence import (
    compute_distance_transform,
    create_disk_kernel,
    downscale_image,
    subtract_background,
)

# Estimation uses a copy of about this side, or a larger one where nuclei would be under this radius.
ESTIMATION_SIDE_PX = 400
MIN_ESTIMATION_RADIUS_PX = 5
# Nuclei must exceed the background by this many noise SDs, so that an empty field has none.
MIN_CONTRAST_SDS = 2.0
# A wider edge, in pixels of the copy, is uneven illumination.
MAX_EDGE_WIDTH_PX = 16


class NucleusStatistics(NamedTuple):
    radius: float
    brightness: float


def estimate_nucleus_statistics(stain: np.ndarray, scale: float | None = None) -> NucleusStatistics | None:
    """Return the typical radius and brightness, or None if nothing exceeds the noise."""
    scale = scale or 1 / max(1, round(max(stain.shape) / ESTIMATION_SIDE_PX))
    downscaled = downscale_image(stain, scale)
    smoothed = cv2.GaussianBlur(downscaled, (0, 0), 1)
    signal = subtract_background(smoothed, max(ESTIMATION_SIDE_PX / 4, 300 * scale))
    # On a log scale, so that very bright objects, such as dividing cells, do not dominate the threshold.
    log_signal = np.log(signal + 2 * np.median(signal[::4, ::4]) + 0.01 * signal.max() + 1e-3)
    mask = log_signal > threshold_otsu(log_signal)
    if not mask.any():
        return None
    noise_sd = 1.48 * float(np.median(np.abs(downscaled - smoothed)[::2, ::2]))
    min_brightness = np.median(signal[~mask]) + max(MIN_CONTRAST_SDS * noise_sd, 0.01)
    brightness = float(np.median(signal[mask]))
    object_mask = (signal > brightness / 2).astype(np.uint8)
    max_edge_width = MAX_EDGE_WIDTH_PX * max(1, 2 * scale)
    if (
        brightness < min_brightness
        or brightness > _compute_edge_gradient(smoothed, object_mask) * max_edge_width
    ):
        return None
    radii = _label_with_radii(object_mask)[1]
    radius = float(np.quantile(radii, 0.5, weights=radii**2, method="inverted_cdf"))
    if radius < MIN_ESTIMATION_RADIUS_PX and scale < 1:
        return estimate_nucleus_statistics(stain, min(1.0, 2 * scale))
    # Many very bright objects do dominate the threshold. The ordinary nuclei are then separate objects below
    # it.
    labels, dim_radii = _label_with_radii(
        (log_signal > threshold_otsu(log_signal[~mask])) & (signal > min_brightness)
    )
    dim_radii[labels[mask]] = 0
    is_dim_nucleus = dim_radii > radius / 2
    if is_dim_nucleus.sum() >= max(3, np.sum(radii > radius / 2) / 2):
        dim_brightness = float(np.median(signal[is_dim_nucleus[labels]]))
        if (
            dim_brightness
            < _compute_edge_gradient(smoothed, is_dim_nucleus[labels].astype(np.uint8)) * max_edge_width
        ):
            brightness = dim_brightness
    return NucleusStatistics(radius / scale, brightness)


def _label_with_radii(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a label image, and the radius of the largest inscribed circle of each object."""
    count, labels = cv2.connectedComponents(mask.astype(np.uint8))
    radii = np.zeros(count, np.float32)
    np.maximum.at(radii, np.asarray(labels, np.int32).ravel(), compute_distance_transform(mask).ravel())
    return labels, radii


def _compute_edge_gradient(image: np.ndarray, mask: np.ndarray) -> float:
    """Return the median gradient magnitude along the edge of `mask`."""
    edge = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, create_disk_kernel(1)) > 0
    smoothed = cv2.GaussianBlur(image, (0, 0), 1.5)
    gradient_x, gradient_y = (
        cv2.Sobel(smoothed, -1, *order, scale=1 / 8)[edge] for order in ((1, 0), (0, 1))
    )
    return float(np.median(np.hypot(gradient_x, gradient_y))) if edge.any() else 0.0
