"""Gradient-based descriptors: the Weber local descriptor (Chen et al. 2010) and HOG."""

from collections.abc import Iterator

import cv2
import numpy as np

from cellqc.core.errors import InvalidParameterError
from cellqc.features.texture.derived import compute_gradients
from cellqc.features.texture.histograms import CodeImages
from cellqc.features.texture.mappings import build_identity_mapping

MAX_EXCITATIONS = 1000
DIRECTION_COUNT = 8
HOG_ROWS, HOG_COLUMNS, HOG_BINS = 5, 6, 9
LAPLACIAN_KERNEL = np.array([[1, 1, 1], [1, -8, 1], [1, 1, 1]], np.float32)


def encode_wld(image: np.ndarray, excitations: int = 6 * 20) -> Iterator[CodeImages]:
    if not 1 <= excitations <= MAX_EXCITATIONS:
        raise InvalidParameterError(f"WLD takes from 1 to {MAX_EXCITATIONS} excitations.")
    excitation = np.arctan(cv2.filter2D(image, -1, LAPLACIAN_KERNEL) / (image + 1e-6))
    excitation_bins = np.minimum(excitation * (excitations / np.pi) + excitations / 2, excitations - 1)
    gradient_x, gradient_y = compute_gradients(image)
    # Bins are centered on the axes and diagonals, where integer gradients cluster.
    orientation = np.arctan2(gradient_y, gradient_x) * (DIRECTION_COUNT / (2 * np.pi)) + (
        DIRECTION_COUNT + 0.5
    )
    codes = (
        excitation_bins.astype(np.uint16) * DIRECTION_COUNT + orientation.astype(np.uint16) % DIRECTION_COUNT
    )
    yield CodeImages([codes[1:-1, 1:-1]], build_identity_mapping(excitations * DIRECTION_COUNT))


def compute_hog(image: np.ndarray) -> np.ndarray:
    gradient_x, gradient_y = compute_gradients(image)
    orientation = np.arctan2(gradient_y, gradient_x) * (HOG_BINS / np.pi)
    # The small offset keeps a gradient of exactly ±180° from rounding into the last bin.
    bins = (orientation + (HOG_BINS + 1e-5)).astype(np.uint8) % HOG_BINS
    magnitude = cv2.magnitude(gradient_x, gradient_y)
    column_offsets = np.arange(image.shape[1]) * HOG_COLUMNS // image.shape[1] * HOG_BINS
    bands = zip(np.array_split(bins, HOG_ROWS), np.array_split(magnitude, HOG_ROWS), strict=True)
    sums = [
        np.bincount((band_bins + column_offsets).ravel(), band_magnitudes.ravel(), HOG_COLUMNS * HOG_BINS)
        for band_bins, band_magnitudes in bands
    ]
    cells = np.reshape(sums, (-1, HOG_BINS))
    return (cells / np.maximum(np.linalg.norm(cells, axis=1, keepdims=True), 1e-6)).ravel()
