"""Segmentation of bright nuclei on a dark background, at any magnification."""

import cv2
import numpy as np
from skimage.morphology import local_maxima
from skimage.segmentation import watershed

from cellqc.core.errors import UnusableImageError
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask, extract_object_masks
from cellqc.segmentation.classical.fluorescence import (
    compute_distance_transform,
    create_disk_kernel,
    downscale_image,
    fill_holes,
    subtract_background,
    upscale_labels,
)
from cellqc.segmentation.classical.nucleus_statistics import estimate_nucleus_statistics

# Larger nuclei are downscaled to this radius, because their contours hold no finer detail.
WORKING_RADIUS_PX = 12.0
# A nucleus ends where its brightness falls to this fraction of the local maximum...
EDGE_FRACTION = 0.4
# ...or to this fraction of a typical nucleus, so that haze is not segmented.
MIN_BRIGHTNESS_FRACTION = 0.3
# Dividing cells are far brighter and glare beyond their edge, so their threshold approaches this fraction.
GLARE_FRACTION = 0.65
# A neck splits an object when it is this much narrower than both sides.
MIN_NECK_DEPTH_RADII = 0.1
# An object deeper than this is a packed sheet, whose seams are darker than this fraction of their two sides.
PACKED_DEPTH_RADII = 1.7
SEAM_FRACTION = 0.9
# Objects with less than these fractions of a typical nucleus's area or total stain are debris.
MIN_AREA_FRACTION = 0.12
MIN_STAIN_FRACTION = 0.25


def find_nuclei(image: ImageData, smallest: int = 20) -> list[ObjectMask]:
    """Return a mask for each nucleus of at least `smallest` pixels."""
    return extract_object_masks(label_nuclei(get_nuclear_stain(image), smallest))


def get_nuclear_stain(image: ImageData) -> np.ndarray:
    if image.kind == "channels":
        raise UnusableImageError(
            "This image has several stains. Say which is the nucleus and which the protein."
        )
    if image.kind == "pair":
        return np.ascontiguousarray(image.pixels[..., 0], dtype=np.float32)
    return image.gray


def label_nuclei(stain: np.ndarray, min_area: int = 20) -> np.ndarray:
    """Label the nuclei of a float32 image from 1, splitting those that touch. The background is 0."""
    statistics = estimate_nucleus_statistics(stain)
    if statistics is None:
        return np.zeros(stain.shape, np.int32)
    radius, brightness = statistics
    scale = min(1.0, WORKING_RADIUS_PX / radius)
    radius *= scale
    signal = subtract_background(
        cv2.GaussianBlur(downscale_image(stain, scale), (0, 0), max(0.7, radius / 12)), 8 * radius
    )
    # Opening first keeps a bright speck from raising the threshold around it.
    local_maximum = cv2.dilate(
        cv2.morphologyEx(signal, cv2.MORPH_OPEN, create_disk_kernel(radius / 3)),
        create_disk_kernel(radius * 0.6),
    )
    threshold = np.maximum(EDGE_FRACTION * local_maximum, GLARE_FRACTION * (local_maximum - brightness))
    is_stained = signal > np.maximum(threshold, MIN_BRIGHTNESS_FRACTION * brightness)
    mask = cv2.morphologyEx(fill_holes(is_stained, radius**2), cv2.MORPH_OPEN, create_disk_kernel(radius / 5))
    labels = _split_touching_nuclei(mask, signal, radius)
    labels = _remove_debris(labels, signal / brightness, np.pi * radius**2, min_area * scale**2)
    return upscale_labels(labels, stain.shape)


def _split_touching_nuclei(mask: np.ndarray, signal: np.ndarray, radius: float) -> np.ndarray:
    distances = compute_distance_transform(mask)
    if (is_packed := distances > PACKED_DEPTH_RADII * radius).any():
        # The inside of a packed sheet has no necks, so it is split along the darker seams between nuclei.
        is_packed = compute_distance_transform(~is_packed) <= PACKED_DEPTH_RADII * radius
        smoothed = cv2.GaussianBlur(signal, (0, 0), radius / 8)
        seams = is_packed & (
            smoothed
            < SEAM_FRACTION * cv2.morphologyEx(smoothed, cv2.MORPH_CLOSE, create_disk_kernel(radius / 2))
        )
        distances = compute_distance_transform(mask & ~seams)
    distances = cv2.GaussianBlur(distances, (0, 0), max(0.5, radius / 12))
    # Integers sort much faster, and a tenth of the neck depth is enough resolution.
    quantized_distances = np.minimum(distances * (10 / (MIN_NECK_DEPTH_RADII * radius)), 255).astype(np.uint8)
    _, markers = cv2.connectedComponents(
        local_maxima(_suppress_shallow_maxima(quantized_distances, 10)).astype(np.uint8) & mask
    )
    return watershed(-distances, markers, mask=mask)


def _suppress_shallow_maxima(heights: np.ndarray, min_height: int) -> np.ndarray:
    """Flatten peaks lower than `min_height` (the h-maxima transform), without scikit-image's slow sort."""
    reconstruction = np.maximum(heights, min_height) - min_height
    while not np.array_equal(
        dilated := np.minimum(cv2.dilate(reconstruction, np.ones((3, 3))), heights), reconstruction
    ):
        reconstruction = dilated
    return reconstruction


def _remove_debris(labels: np.ndarray, stain: np.ndarray, typical_area: float, min_area: float) -> np.ndarray:
    areas = np.bincount(labels.ravel())
    # Most of a nucleus may lie outside the field, so one on the border needs only a third as much.
    expected_areas = np.full(len(areas), typical_area)
    expected_areas[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] /= 3
    is_nucleus = areas >= np.maximum(MIN_AREA_FRACTION * expected_areas, min_area)
    is_nucleus &= np.bincount(labels.ravel(), stain.ravel()) >= MIN_STAIN_FRACTION * expected_areas
    is_nucleus[0] = False
    return (np.cumsum(is_nucleus) * is_nucleus).astype(np.int32)[labels]
