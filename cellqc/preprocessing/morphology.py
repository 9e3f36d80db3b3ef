"""Morphological operations on boolean masks."""

import cv2
import numpy as np


def create_disk(radius: int) -> np.ndarray:
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return (x**2 + y**2 <= radius**2).view(np.uint8)


def apply_morphology(mask: np.ndarray, operation: int, kernel: np.ndarray) -> np.ndarray:
    """Apply an OpenCV `MORPH_` operation. The image border neither erodes nor dilates the mask."""
    return cv2.morphologyEx(mask.astype(np.uint8), operation, kernel).view(bool)


def label_components(mask: np.ndarray, connectivity: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Return the label image, and a row of (left, top, width, height, area) for each label, including 0."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=connectivity)
    return labels, stats


def remove_small_objects(mask: np.ndarray, min_area: float, connectivity: int = 8) -> np.ndarray:
    _, labels = cv2.connectedComponents(mask.astype(np.uint8), connectivity=connectivity)
    return mask & (np.bincount(labels.ravel()) >= min_area).take(np.asarray(labels, np.int32))


def fill_small_holes(mask: np.ndarray, area_threshold: float) -> np.ndarray:
    return ~remove_small_objects(~mask, area_threshold, connectivity=4)
