"""Image operations shared by the nucleus and cell segmenters. Masks are uint8, 0 or 1."""

import cv2
import numpy as np


def subtract_background(image: np.ndarray, max_width_px: float) -> np.ndarray:
    """Subtract structures wider than `max_width_px`: the camera offset and uneven illumination."""
    side = 2 * int(max_width_px / 2) + 1
    background = cv2.morphologyEx(image, cv2.MORPH_OPEN, np.ones((side, side), np.uint8))
    return np.maximum(image - cv2.blur(background, (side, side)), 0)


def fill_holes(mask: np.ndarray, max_area: float) -> np.ndarray:
    """Fill holes of up to `max_area` pixels. Larger ones are background that a ring of objects encloses."""
    # The padding joins all background that touches the border into one component, with label 1.
    background = np.pad(~mask, 1, constant_values=True).astype(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(background, connectivity=4)
    is_filled = stats[:, cv2.CC_STAT_AREA] <= max_area
    is_filled[:2] = True, False
    return is_filled[np.asarray(labels, np.int32)[1:-1, 1:-1]].astype(np.uint8)


def compute_distance_transform(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest 0. The image border is not an edge."""
    distance = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # OpenCV's last digit depends on the array's memory alignment. Rounding the squared distances removes
    # that.
    return np.sqrt(np.rint(np.square(np.minimum(distance, max(mask.shape)))))


def downscale_image(image: np.ndarray, scale: float, interpolation: int = cv2.INTER_AREA) -> np.ndarray:
    size = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
    return cv2.resize(image, size, interpolation=interpolation)


def upscale_labels(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Upscale a label image to `shape`, with smooth edges."""
    if labels.shape == shape:
        return labels
    size = shape[1], shape[0]
    foreground = cv2.resize(cv2.GaussianBlur((labels > 0).astype(np.uint8) * 255, (3, 3), 0), size) > 127
    dilated_labels = np.where(
        labels > 0, labels, cv2.dilate(labels.astype(np.float32), create_disk_kernel(1))
    ).astype(np.int32)
    return cv2.resize(dilated_labels, size, interpolation=cv2.INTER_NEAREST_EXACT) * foreground


def create_disk_kernel(radius: float) -> np.ndarray:
    side = 2 * round(radius) + 1
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
