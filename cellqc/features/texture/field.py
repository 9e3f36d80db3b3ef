"""A compact texture descriptor of a field, at full resolution and three coarser scales.

Thresholds are relative to the field's contrast, so it is invariant to brightness and gain. Every histogram
pools rotated and mirrored patterns. Extreme quantiles over local windows make it sensitive to a small
patch.
"""

import cv2
import numpy as np

from cellqc.features.texture.banks import build_circular_bank
from cellqc.features.texture.cooccurrence import compute_rotated_pair_codes
from cellqc.features.texture.engine import compute_ternary_codes, count_codes_by_zone
from cellqc.features.texture.histograms import CodeImages, compute_histograms, normalize_counts
from cellqc.features.texture.mappings import build_mirrored_pair_mapping, build_riu2_mapping
from cellqc.io.region import Region

SCALE_COUNT = 4
# A window is 2 × 2 cells of this grid: 1.6% of the field.
MAX_GRID_CELLS_PER_SIDE = 16
MIN_GRID_CELL_SIZE = 4
WINDOW_QUANTILES = (0.005, 0.5, 0.995)
# Sampled off the pixel grid, so that differences of 8-bit values do not cluster at a threshold.
RING_BANK = build_circular_bank(1.5, 8, 22.5)
PAIR_RADIUS = 1.2
PAIR_SCALE_COUNT = 2
# The second threshold, as a multiple of the contrast.
STRONG_THRESHOLD_FACTOR = 3
INTENSITY_QUANTILES = (0.005, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 0.995)
MIN_SIDE_PX = 8
# In gray levels. Anything smaller is rounding error.
MIN_CONTRAST = 1e-3


def compute_field_texture(region: Region) -> dict[str, np.ndarray]:
    pyramid = _build_pyramid(region.image.gray)
    patterns, extremes, pairs, contrasts, local_contrasts = [], [], [], [], []
    for scale, image in enumerate(pyramid):
        detail = _measure_detail_by_cell(image)
        contrast = max(float(detail.mean()), MIN_CONTRAST)
        contrasts.append(np.log(contrast))
        local_contrasts.append(np.quantile(np.log(_sum_windows(detail) / contrast + 0.1), WINDOW_QUANTILES))
        brighter_codes, darker_codes = compute_ternary_codes(
            image, RING_BANK, [contrast, STRONG_THRESHOLD_FACTOR * contrast]
        )
        cell_counts = _count_by_cell(brighter_codes[0], darker_codes[0])
        strong_histograms = compute_histograms(
            CodeImages([codes[1]], build_riu2_mapping(8)) for codes in (brighter_codes, darker_codes)
        )
        patterns += [normalize_counts(cell_counts.sum(axis=(0, 1))).ravel(), strong_histograms[0]]
        extremes.append(_compute_quantile_ranges(np.sqrt(normalize_counts(_sum_windows(cell_counts)))))
        if scale < PAIR_SCALE_COUNT:
            pair_codes = CodeImages(
                compute_rotated_pair_codes(image, PAIR_RADIUS, contrast), build_mirrored_pair_mapping()
            )
            pairs.append(compute_histograms([pair_codes])[0])
    return {
        "patterns": np.sqrt(np.concatenate(patterns)),
        "pairs": np.sqrt(np.concatenate(pairs)),
        "extremes": np.concatenate(extremes),
        "contrast": np.concatenate(
            [np.diff(contrasts), *local_contrasts, _compute_intensity_quantiles(pyramid[2])]
        ),
    }


def _compute_intensity_quantiles(image: np.ndarray) -> np.ndarray:
    """Return quantiles of the intensity distribution, in standard deviations from its mean."""
    sorted_pixels = np.sort(image, axis=None).astype(float)
    return (np.quantile(sorted_pixels, INTENSITY_QUANTILES) - sorted_pixels.mean()) / max(
        sorted_pixels.std(), MIN_CONTRAST
    )


def _build_pyramid(image: np.ndarray) -> list[np.ndarray]:
    levels = [image]
    for _ in range(SCALE_COUNT - 1):
        half_size = [(side + 1) // 2 for side in levels[-1].shape[::-1]]
        levels.append(cv2.resize(levels[-1], half_size, interpolation=cv2.INTER_AREA))
    return [_pad_to_min_side(level) for level in levels]


def _pad_to_min_side(image: np.ndarray) -> np.ndarray:
    padding = [(max(MIN_SIDE_PX - side + 1, 0) // 2,) * 2 for side in image.shape]
    return image if min(image.shape) >= MIN_SIDE_PX else np.pad(image, padding, "symmetric")


def _count_grid_cells(side: int) -> int:
    return min(max(side // MIN_GRID_CELL_SIZE, 2), MAX_GRID_CELLS_PER_SIDE)


def _compute_cell_indices(side: int) -> np.ndarray:
    """Return each pixel's grid cell index along one axis, symmetric under reversal."""
    first_half = (np.arange((side + 1) // 2) + 0.5) * _count_grid_cells(side) // side
    return np.concatenate([first_half, _count_grid_cells(side) - 1 - first_half[: side // 2][::-1]]).astype(
        np.uint8
    )


def _measure_detail_by_cell(image: np.ndarray) -> np.ndarray:
    """Return, per grid cell, the mean absolute difference between a pixel and its 3 × 3 mean."""
    detail = cv2.blur(image, (3, 3))
    cv2.absdiff(image, detail, detail)
    return cv2.resize(
        detail, [_count_grid_cells(side) for side in image.shape[::-1]], interpolation=cv2.INTER_AREA
    )


def _count_by_cell(*code_images: np.ndarray) -> np.ndarray:
    """Return pattern counts, as grid rows × grid columns × code images × patterns."""
    row_count, column_count = (_count_grid_cells(side) for side in code_images[0].shape)
    row_indices, column_indices = (_compute_cell_indices(side) for side in code_images[0].shape)
    zones = row_indices[:, None] * np.uint8(column_count) + column_indices
    zone_counts = [
        count_codes_by_zone(code_image, *build_riu2_mapping(8), zones, row_count * column_count)
        for code_image in code_images
    ]
    return np.stack(zone_counts, axis=1).reshape(row_count, column_count, len(code_images), -1)


def _sum_windows(cells: np.ndarray) -> np.ndarray:
    """Return the sum over each 2 × 2 block of `cells`, one row per block."""
    return (cells[:-1, :-1] + cells[1:, :-1] + cells[:-1, 1:] + cells[1:, 1:]).reshape(-1, *cells.shape[2:])


def _compute_quantile_ranges(windows: np.ndarray) -> np.ndarray:
    """Return the distances from the median of `windows` to their lower and upper extreme quantiles."""
    return np.diff(np.quantile(windows, WINDOW_QUANTILES, axis=0), axis=0).ravel()
