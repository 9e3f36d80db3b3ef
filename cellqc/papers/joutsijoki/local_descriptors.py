"""SIFT, dense SIFT and LIOP: many vectors per image, averaged or sampled for a bag of features."""

from functools import cache
from itertools import combinations, permutations
from typing import Any

import cv2
import numpy as np

from cellqc.core.errors import UnusableImageError
from cellqc.io.region import Region

GRID_STEP_PX, GRID_PATCH_SIZE = 8, 16
LIOP_PATCH_SIZE, LIOP_RADIUS, LIOP_BANDS, LIOP_THRESHOLD = 41, 6, 6, 5
MAX_LIOP_PATCHES = 400


def compute_mean_descriptor(region: Region, kind: str) -> np.ndarray:
    """Return the mean local descriptor: 128 values for "sift" and "dense-sift", and 144 for "liop"."""
    return _get_descriptors(region, kind).mean(axis=0, dtype=np.float64)


def sample_descriptors(region: Region, kind: str, count: int = 200) -> np.ndarray:
    """Return `count` evenly spaced local descriptors, padded with rows of zeros if there are fewer."""
    descriptors = _get_descriptors(region, kind)
    sampled = descriptors[
        np.linspace(0, len(descriptors) - 1, min(count, len(descriptors))).round().astype(int)
    ]
    return np.pad(sampled, ((0, count - len(sampled)), (0, 0)))


def compute_intensity_histogram(region: Region) -> np.ndarray:
    """Return the fraction of pixels at each of 256 gray levels."""
    levels = _to_uint8(region) if region.object_mask is None else _to_uint8(region)[region.object_mask.mask]
    return np.bincount(levels.ravel(), minlength=256) / levels.size


def _get_descriptors(region: Region, kind: str) -> np.ndarray:
    extract = {"sift": _extract_sift, "dense-sift": _extract_dense_sift, "liop": _extract_liop}[kind]
    return region.memoize(("local descriptors", kind), lambda: extract(region))


def _to_uint8(region: Region) -> np.ndarray:
    return cv2.convertScaleAbs(region.image.gray)


def _extract_sift(region: Region) -> np.ndarray:
    mask = None if region.object_mask is None else region.object_mask.mask.astype(np.uint8)
    _, descriptors = cv2.SIFT.create(contrastThreshold=0).detectAndCompute(_to_uint8(region), mask)
    if descriptors is None or not len(descriptors):
        raise UnusableImageError("SIFT finds no keypoints: the image is blank or too small.")
    return descriptors


def _compute_patch_centers(region: Region, patch_size: int, step: int) -> np.ndarray:
    """Return the (row, column) centers of patches inside the image and its mask, or else the image center."""
    axes = [np.arange(patch_size // 2, side - (patch_size - 1) // 2, step) for side in region.image.shape]
    centers = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 2)
    if region.object_mask is not None:
        centers = centers[region.object_mask.mask[centers[:, 0], centers[:, 1]]]
    return centers if len(centers) else np.array([region.image.shape]) // 2


def _extract_dense_sift(region: Region) -> np.ndarray:
    if min(region.image.shape) < 4:
        raise UnusableImageError("The image is too small for dense SIFT, which needs 4 pixels each way.")
    # OpenCV's window is six times a keypoint's size.
    centers = _compute_patch_centers(region, GRID_PATCH_SIZE, GRID_STEP_PX).tolist()
    keypoints = [cv2.KeyPoint(column, row, GRID_PATCH_SIZE / 6, 0) for row, column in centers]
    return cv2.SIFT.create().compute(_to_uint8(region), keypoints)[1]


def _extract_liop(region: Region) -> np.ndarray:
    smoothed = cv2.GaussianBlur(region.image.gray, (0, 0), 1.2)
    padded = np.pad(smoothed, LIOP_PATCH_SIZE // 2, mode="symmetric")
    step = max(LIOP_PATCH_SIZE // 2, int(np.ceil(np.sqrt(smoothed.size / MAX_LIOP_PATCHES))))
    rows, columns = _compute_patch_centers(region, LIOP_PATCH_SIZE, step).T
    return compute_liop(
        np.lib.stride_tricks.sliding_window_view(padded, (LIOP_PATCH_SIZE, LIOP_PATCH_SIZE))[rows, columns]
    )


def compute_liop(patches: np.ndarray) -> np.ndarray:
    """Compute local intensity order patterns (Wang 2011) of 41×41 patches: 6 bands × 24 orders, with unit
    norm.
    """
    pixel_indices, corners, corner_weights, order_index_by_code = _build_liop_tables()
    flat_patches = patches.reshape(len(patches), -1)
    neighbor_values: Any = sum(
        flat_patches[:, corner] * weight for corner, weight in zip(corners, corner_weights, strict=True)
    )
    # Round so that interpolation error cannot impose an order on equal neighbors.
    differences = [
        np.round(neighbor_values[:, first] - neighbor_values[:, second], 8)
        for first, second in combinations(range(4), 2)
    ]
    orders = order_index_by_code[sum((difference > 0) << bit for bit, difference in enumerate(differences))]
    weights = 1 + np.sum(np.abs(differences) > LIOP_THRESHOLD, axis=0)
    ranks = flat_patches[:, pixel_indices].argsort(axis=1, kind="stable").argsort(axis=1)
    bins = (
        np.arange(len(flat_patches))[:, None] * LIOP_BANDS + ranks * LIOP_BANDS // len(pixel_indices)
    ) * 24 + orders
    counts = np.bincount(bins.ravel(), weights.ravel(), len(flat_patches) * LIOP_BANDS * 24).reshape(
        len(flat_patches), -1
    )
    return counts / np.linalg.norm(counts, axis=1, keepdims=True)


@cache
def _build_liop_tables() -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray], np.ndarray]:
    """Return the pixel indices, their neighbors' bilinear corners and weights, and the order lookup table.

    The table maps the 6-bit code of pairwise comparisons to the index of a permutation.
    """
    half = LIOP_PATCH_SIZE // 2
    y, x = np.mgrid[-half : half + 1, -half : half + 1].reshape(2, -1)
    pixel_indices = np.flatnonzero((np.hypot(x, y) < half - LIOP_RADIUS) & ((x != 0) | (y != 0)))
    angles = np.arctan2(y, x)[pixel_indices] + np.arange(4)[:, None] * np.pi / 2
    row, row_fraction = np.divmod(half + y[pixel_indices] + LIOP_RADIUS * np.sin(angles), 1)
    column, column_fraction = np.divmod(half + x[pixel_indices] + LIOP_RADIUS * np.cos(angles), 1)
    top_left = (row * LIOP_PATCH_SIZE + column).astype(int)
    corners = [top_left, top_left + 1, top_left + LIOP_PATCH_SIZE, top_left + LIOP_PATCH_SIZE + 1]
    corner_weights = [
        (1 - row_fraction) * (1 - column_fraction),
        (1 - row_fraction) * column_fraction,
        row_fraction * (1 - column_fraction),
        row_fraction * column_fraction,
    ]
    order_index_by_code = np.zeros(64, dtype=int)
    for order_index, permutation in enumerate(permutations(range(4))):
        order_index_by_code[
            sum((first > second) << bit for bit, (first, second) in enumerate(combinations(permutation, 2)))
        ] = order_index
    return pixel_indices, corners, corner_weights, order_index_by_code
