"""The compiled loops of all binary-code descriptors.

Each processes one row at a time, so that its inner loop vectorizes and its buffers stay in the CPU cache.
Indices are unsigned, since numba's check for negative indices would prevent vectorization. Borders are
skipped.
"""

import numpy as np
from numba import njit
from numpy import uint64

from cellqc.features.texture.banks import FilterBank


@njit(nogil=True, cache=True, inline="always")
def _compute_row_responses(
    pixels: np.ndarray, width: int, bank: FilterBank, filter_index: int, row: int, out: np.ndarray
) -> None:
    """Fill `out` with one filter's responses along one row of the flattened image."""
    stride, length = uint64(width), uint64(len(out))
    window_start = uint64(row) * stride
    center_start = window_start + uint64(bank.margin * (width + 1))
    gain = bank.gains[filter_index]
    for tap in range(0, bank.weights.shape[1], 4):
        start_a = window_start + bank.rows[filter_index, tap] * stride + bank.columns[filter_index, tap]
        start_b = (
            window_start + bank.rows[filter_index, tap + 1] * stride + bank.columns[filter_index, tap + 1]
        )
        start_c = (
            window_start + bank.rows[filter_index, tap + 2] * stride + bank.columns[filter_index, tap + 2]
        )
        start_d = (
            window_start + bank.rows[filter_index, tap + 3] * stride + bank.columns[filter_index, tap + 3]
        )
        weight_a, weight_b = bank.weights[filter_index, tap], bank.weights[filter_index, tap + 1]
        weight_c, weight_d = bank.weights[filter_index, tap + 2], bank.weights[filter_index, tap + 3]
        for x in range(length):
            center = pixels[center_start + x]
            first_pair_sum = weight_a * (pixels[start_a + x] - center) + weight_b * (
                pixels[start_b + x] - center
            )
            second_pair_sum = weight_c * (pixels[start_c + x] - center) + weight_d * (
                pixels[start_d + x] - center
            )
            out[x] = (out[x] if tap else gain * center) + (first_pair_sum + second_pair_sum)


@njit(nogil=True, cache=True)
def _threshold_responses(
    image: np.ndarray, bank: FilterBank, thresholds: np.ndarray, codes: np.ndarray
) -> None:
    pixels = image.ravel()
    responses = np.empty(codes.shape[2], np.float32)
    bits = np.empty((len(thresholds), codes.shape[2]), np.uint32)
    length = uint64(codes.shape[2])
    for row in range(codes.shape[1]):
        bits[:] = 0
        for filter_index in range(len(bank.gains)):
            _compute_row_responses(pixels, image.shape[1], bank, filter_index, row, responses)
            bit = np.uint32(1 << filter_index)
            for code_index in range(len(thresholds)):
                threshold = thresholds[code_index, filter_index]
                for x in range(length):
                    bits[code_index, x] |= bit if responses[x] >= threshold else np.uint32(0)
        for code_index in range(len(thresholds)):
            for x in range(length):
                codes[code_index, row, x] = bits[code_index, x]


# Allowing reassociation lets the sums vectorize.
@njit(nogil=True, cache=True, fastmath={"reassoc"})
def _sum_row_moments(responses: np.ndarray) -> tuple[float, float, float]:
    total = absolute_sum = square_sum = 0.0
    for x in range(uint64(len(responses))):
        value = np.float64(responses[x])
        total += value
        absolute_sum += abs(value)
        square_sum += value * value
    return total, absolute_sum, square_sum


@njit(nogil=True, cache=True)
def _compute_response_moments(image: np.ndarray, bank: FilterBank, height: int, width: int) -> np.ndarray:
    pixels = image.ravel()
    responses = np.empty(width, np.float32)
    sums = np.zeros((3, len(bank.gains)))
    for row in range(height):
        for filter_index in range(len(bank.gains)):
            _compute_row_responses(pixels, image.shape[1], bank, filter_index, row, responses)
            for moment, value in enumerate(_sum_row_moments(responses)):
                sums[moment, filter_index] += value
    return sums / max(height * width, 1)


@njit(nogil=True, cache=True)
def _accumulate_counts(codes: np.ndarray, bin_by_code: np.ndarray, counts: np.ndarray) -> None:
    # Adjacent pixels often share a bin. Separate counters let the CPU pipeline their increments.
    for start in range(0, len(codes) - 3, 4):
        for lane in range(4):
            counts[lane, bin_by_code[codes[uint64(start + lane)]]] += 1
    for index in range(len(codes) - len(codes) % 4, len(codes)):
        counts[0, bin_by_code[codes[index]]] += 1


@njit(nogil=True, cache=True)
def _accumulate_zone_counts(
    codes: np.ndarray, bin_by_code: np.ndarray, zones: np.ndarray, counts: np.ndarray
) -> None:
    for row in range(codes.shape[0]):
        for x in range(uint64(codes.shape[1])):
            counts[zones[row, x], bin_by_code[codes[row, x]]] += 1


@njit(nogil=True, cache=True)
def accumulate_products_by_bin(
    image: np.ndarray, bank: FilterBank, codes: np.ndarray, bin_by_code: np.ndarray, sums: np.ndarray
) -> None:
    """Add to `sums[code image, bin]` the lower triangle of v·vᵀ, for v = (neighbors, center), then a
    count.

    For the last bin, which holds the non-uniform patterns, only the count is updated.
    """
    pixels, point_count = image.ravel(), len(bank.gains)
    differences = np.zeros((point_count + 1, codes.shape[2]), np.float32)
    values, products = np.empty(point_count + 1), np.ones(sums.shape[2])
    for row in range(codes.shape[1]):
        for filter_index in range(point_count):
            _compute_row_responses(pixels, image.shape[1], bank, filter_index, row, differences[filter_index])
        for x in range(codes.shape[2]):
            center = np.float64(image[row + bank.margin, x + bank.margin])
            product_index = uint64(0)
            for first in range(uint64(point_count + 1)):
                values[first] = differences[first, x] + center
                for second in range(first + uint64(1)):
                    products[product_index] = values[first] * values[second]
                    product_index += uint64(1)
            for code_index in range(len(codes)):
                bin_index = bin_by_code[codes[code_index, row, x]]
                if bin_index == sums.shape[1] - 1:
                    sums[code_index, bin_index, -1] += 1
                else:
                    for term in range(uint64(len(products))):
                        sums[code_index, bin_index, term] += products[term]


def get_valid_shape(image: np.ndarray, bank: FilterBank) -> tuple[int, int]:
    """Return the number of rows and columns at which the window of `bank` lies entirely inside `image`."""
    height, width = (max(side - 2 * bank.margin, 0) for side in image.shape)
    return (height, width) if height and width else (0, 0)


def compute_binary_codes(image: np.ndarray, bank: FilterBank, thresholds: np.ndarray | list) -> np.ndarray:
    """Return one code image per threshold. Bit p is set where filter p's response is at least the
    threshold.

    Each of `thresholds` is a scalar, or has one value per filter.
    """
    filter_count = len(bank.gains)
    threshold_matrix = np.empty((len(thresholds), filter_count), np.float32)
    threshold_matrix[:] = np.reshape(thresholds, (len(thresholds), -1))
    codes = np.empty(
        (len(thresholds), *get_valid_shape(image, bank)), np.uint8 if filter_count <= 8 else np.uint16
    )
    _threshold_responses(np.ascontiguousarray(image, np.float32), bank, threshold_matrix, codes)
    return codes


def make_exclusive(thresholds: np.ndarray | list | float) -> np.ndarray:
    """Return the next larger float32 values, so that a comparison by ≥ acts as > `thresholds`."""
    return np.nextafter(np.asarray(thresholds, np.float32), np.float32(np.inf))


def compute_ternary_codes(
    image: np.ndarray, bank: FilterBank, thresholds: np.ndarray | list
) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes [response ≥ threshold] and [response ≤ −threshold] for each of `thresholds`."""
    codes = compute_binary_codes(
        image, bank, np.concatenate([thresholds, make_exclusive(np.negative(thresholds))])
    )
    upper, lower = codes[: len(thresholds)], codes[len(thresholds) :]
    lower ^= 2 ** len(bank.gains) - 1
    return upper, lower


def measure_response_spread(image: np.ndarray, bank: FilterBank) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean absolute value and the standard deviation of each filter's responses."""
    mean, mean_absolute, mean_square = _compute_response_moments(
        np.ascontiguousarray(image, np.float32), bank, *get_valid_shape(image, bank)
    )
    return mean_absolute, np.sqrt(np.maximum(mean_square - mean**2, 0))


def count_codes(codes: np.ndarray, bin_by_code: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the histogram of `bin_by_code[codes]`."""
    counts = np.zeros((4, bin_count), np.uint32)
    _accumulate_counts(codes.ravel(), bin_by_code, counts)
    return counts.sum(axis=0)


def count_codes_by_zone(
    codes: np.ndarray, bin_by_code: np.ndarray, bin_count: int, zones: np.ndarray, zone_count: int
) -> np.ndarray:
    """Return zones × bins counts, where `zones` gives the zone of each code."""
    counts = np.zeros((zone_count, bin_count), np.uint32)
    _accumulate_zone_counts(codes, bin_by_code, zones, counts)
    return counts
