"""Estimation of the black and white levels of an image of more than 8 bits."""

from typing import NamedTuple

import cv2
import numpy as np

# Some cameras write 12-bit data with the top bit of 16 set.
HIGH_BIT_OFFSET = 32768
# This fraction of the extreme values, and at least this count, is ignored as hot pixels and debris.
_OUTLIER_FRACTION, _MIN_OUTLIER_COUNT = 0.0005, 4


class IntensityScale(NamedTuple):
    black: float
    white: float
    bits: int
    # The data was scaled up from 8 bits, so rounding restores it exactly.
    is_upscaled_8_bit: bool = False

    def shift(self, offset: int) -> "IntensityScale":
        return self._replace(black=self.black + offset, white=self.white + offset)


def estimate_high_depth_scale(raw: np.ndarray, bits: int | None) -> IntensityScale:
    """Return the scale of the declared `bits`, or else one that varies continuously with the values."""
    if raw.dtype == np.uint16:
        return _estimate_scale_from_histogram(compute_histogram(raw), bits)
    outlier_count, storage_bits = _count_outliers(raw.size), 8 * raw.dtype.itemsize
    low, high = map(
        float,
        np.partition(raw, [outlier_count, -1 - outlier_count], axis=None)[
            [outlier_count, -1 - outlier_count]
        ],
    )
    if raw.dtype == np.int16 and low < -HIGH_BIT_OFFSET / 16:  # Unsigned data that was stored as signed.
        return estimate_high_depth_scale(raw.view(np.uint16) ^ np.uint16(HIGH_BIT_OFFSET), bits).shift(
            -HIGH_BIT_OFFSET
        )
    if low < -high / 4:  # Not a camera's scale, so use the image's own range.
        return IntensityScale(low, low + max(high - low, 1e-30, abs(low) * 1e-6), storage_bits)
    if high > 65535:
        return IntensityScale(0, high, storage_bits)
    if raw.dtype.kind == "f" and (high <= 1 or not np.array_equal(raw, np.rint(raw))):
        return IntensityScale(0, compute_white_level(high, (1, 255, 4095, 65535)), storage_bits)
    return _estimate_scale_from_histogram(
        compute_histogram(raw.astype(np.float32).clip(0, 65535).astype(np.uint16)), bits
    )


def compute_white_level(high: float, white_levels: tuple[int, ...] = (255, 4095, 65535)) -> float:
    """Return the lowest of `white_levels` that is at least `high`, with a continuous ramp between levels.

    The ramp is quadratic in `high`, so that 5% more light changes the scaled image by 5% there too.

    >>> [round(compute_white_level(high)) for high in (3000, 4095, 4300, 8190, 17000)]
    [4095, 4095, 4515, 16380, 65535]
    """
    exceeded_levels = [white for white in white_levels if white < high]
    if len(exceeded_levels) in (0, len(white_levels)):
        return white_levels[-1 if exceeded_levels else 0]
    return min(white_levels[len(exceeded_levels)], high**2 / exceeded_levels[-1])


def compute_histogram(raw: np.ndarray) -> np.ndarray:
    """Return the count of each 16-bit value."""
    rows = np.ascontiguousarray(raw).reshape(len(raw), -1)
    return cv2.calcHist([rows], [0], None, [65536], [0, 65536]).ravel()


def _count_outliers(value_count: float) -> int:
    return int(min(max(value_count * _OUTLIER_FRACTION, _MIN_OUTLIER_COUNT), value_count // 100))


def _estimate_scale_from_histogram(histogram: np.ndarray, bits: int | None) -> IntensityScale:
    distinct_values = np.flatnonzero(histogram)
    if distinct_values[-1] == 65535 and len(distinct_values) > 16:  # Ignore a scale bar drawn in pure white.
        distinct_values = distinct_values[:-1]
    cumulative_counts = np.cumsum(histogram[distinct_values], dtype=np.float64)
    outlier_count = _count_outliers(cumulative_counts[-1])
    low_index, high_index = np.searchsorted(
        cumulative_counts, [outlier_count + 1, cumulative_counts[-1] - outlier_count]
    )
    return _estimate_scale_from_values(distinct_values, distinct_values[low_index : high_index + 1], bits)


def _estimate_scale_from_values(
    distinct_values: np.ndarray, inlier_values: np.ndarray, bits: int | None
) -> IntensityScale:
    """`inlier_values` is `distinct_values` without the outliers at both ends."""
    high = int(inlier_values[-1])
    if bits and 0 < bits <= 16:
        white = compute_white_level(high, (2**bits - 1, 65535))
        return detect_upscaled_8_bit(distinct_values, bits) or IntensityScale(
            0, white, round(white).bit_length()
        )
    for values in distinct_values, inlier_values:
        # A few small values match any depth's levels by chance, and a mask of 0 and 255 is not a 12-bit
        # image.
        for depth in (16, 12, 14, 10) if values[-1] > 255 else (12,) if len(values) > 4 else ():
            if scale := detect_upscaled_8_bit(values, depth):
                return scale
    if inlier_values[0] >= HIGH_BIT_OFFSET and high < HIGH_BIT_OFFSET + 4096:
        return _estimate_scale_from_values(
            inlier_values - HIGH_BIT_OFFSET, inlier_values - HIGH_BIT_OFFSET, 12
        ).shift(HIGH_BIT_OFFSET)
    if high > 4095 and not (inlier_values % 16).any():  # 12 bits at the top of 16.
        return IntensityScale(0, 16 * compute_white_level(high / 16), 16)
    white = compute_white_level(high)
    return IntensityScale(0, white, next(depth for depth in (8, 12, 16) if white < 2**depth))


def detect_upscaled_8_bit(distinct_values: np.ndarray, bits: int) -> IntensityScale | None:
    """Return the scale if `distinct_values` are 8-bit data that was shifted or multiplied to `bits`, or
    else None.
    """
    if bits <= 8 or len(distinct_values) > 256:
        return None
    for white in (2**bits - 1, 255 << (bits - 8)):
        exact_levels = np.arange(256) * white / 255
        if any(
            np.isin(distinct_values, rounded_levels).all()
            for rounded_levels in (np.rint(exact_levels), np.floor(exact_levels))
        ):
            return IntensityScale(0, white, bits, is_upscaled_8_bit=True)
    return None
