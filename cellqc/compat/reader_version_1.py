"""The intensity range that release 0.1.0 inferred for high-bit-depth images. Its models' grades depend on
it.
"""

import numpy as np

from cellqc.io.intensity_range import (
    HIGH_BIT_OFFSET,
    IntensityScale,
    compute_histogram,
    detect_upscaled_8_bit,
)

_STANDARD_WHITE_LEVELS = (255, 4095, 65535)


def infer_version_1_range(raw_pixels: np.ndarray, bits: int | None) -> IntensityScale:
    """Return the range of the declared `bit_depth`, or else of the smallest of 8, 12 and 16 bits that
    holds the data.
    """
    if raw_pixels.dtype == np.uint16:
        return _infer_range_from_levels(np.flatnonzero(compute_histogram(raw_pixels)), bits)
    min_value, max_value, dtype_bits = (
        float(raw_pixels.min()),
        float(raw_pixels.max()),
        8 * raw_pixels.dtype.itemsize,
    )
    if (
        raw_pixels.dtype == np.int16 and min_value < -HIGH_BIT_OFFSET / 16
    ):  # Unsigned data that was stored as signed.
        return infer_version_1_range(raw_pixels.view(np.uint16) ^ np.uint16(HIGH_BIT_OFFSET), bits).shift(
            -HIGH_BIT_OFFSET
        )
    if min_value < -max_value / 4 or max_value > 65535:  # Outside any camera's range, so use the data range.
        return IntensityScale(
            min_value, min_value + max(max_value - min_value, 1e-30, abs(min_value) * 1e-6), dtype_bits
        )
    if raw_pixels.dtype.kind == "f" and (
        max_value <= 1 or not np.array_equal(raw_pixels, np.rint(raw_pixels))
    ):
        # Filters overshoot slightly, which must not change the range.
        return IntensityScale(
            0,
            next(
                white_level for white_level in (1, *_STANDARD_WHITE_LEVELS) if max_value <= 1.5 * white_level
            ),
            dtype_bits,
        )
    return _infer_range_from_levels(
        np.flatnonzero(compute_histogram(raw_pixels.clip(0).astype(np.uint16))), bits
    )


def _infer_range_from_levels(levels: np.ndarray, bit_depth: int | None) -> IntensityScale:
    if bit_depth and 0 < bit_depth <= 16 and levels[-1] < 2**bit_depth:
        return detect_upscaled_8_bit(levels, bit_depth) or IntensityScale(0, 2**bit_depth - 1, bit_depth)
    # A few small values match any depth's quantization by chance, and a mask of 0 and 255 is not a 12-bit
    # image.
    for candidate_depth in (16, 12, 14, 10) if levels[-1] > 255 else (12,) if len(levels) > 4 else ():
        if intensity_range := detect_upscaled_8_bit(levels, candidate_depth):
            return intensity_range
    if levels[0] >= HIGH_BIT_OFFSET and levels[-1] < HIGH_BIT_OFFSET + 4096:
        return _infer_range_from_levels(levels - HIGH_BIT_OFFSET, 12).shift(HIGH_BIT_OFFSET)
    # Ignore a pure white scale bar, which does not reflect the camera's range.
    max_value = levels[-2] if levels[-1] == 65535 and len(levels) > 16 else levels[-1]
    if max_value > 4095 and not (levels % 16).any():  # 12-bit data shifted left into 16 bits.
        return IntensityScale(0, 4095 * 16, 16)
    white_level = next(white_level for white_level in _STANDARD_WHITE_LEVELS if max_value <= white_level)
    return IntensityScale(0, white_level, white_level.bit_length())
