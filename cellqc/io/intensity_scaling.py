"""Raw pixel values to the working range, 0–255."""

import numpy as np

from cellqc import registry
from cellqc.io.intensity_range import IntensityScale, estimate_high_depth_scale
from cellqc.io.source import FIRST_READER_VERSION, READER_VERSION


def to_working_range(
    raw: np.ndarray, bits: int | None = None, reader_version: int = READER_VERSION
) -> np.ndarray:
    """Scale `raw` so that the black level is 0 and the camera's white level is 255.

    The result is uint8 where that is lossless, as for 8-bit data stored in 16 bits, and otherwise float32.

    >>> to_working_range(np.array([[0, 1365, 4094]], np.uint16)).round()
    array([[  0.,  85., 255.]], dtype=float32)
    """
    raw = _replace_nonfinite(raw)
    black, white, _, is_upscaled_8_bit = estimate_intensity_scale(raw, bits, reader_version)
    if raw.dtype == np.uint8 and white == 255:
        return raw
    scaled = raw.astype(np.float32)
    scaled *= np.float32(255 / (white - black))
    if black:
        scaled -= np.float32(black * 255 / (white - black))
    np.clip(scaled, 0, 255, out=scaled)
    # A subsample is checked first, which rejects nearly all data of more than 8 bits.
    if is_upscaled_8_bit or all(
        np.abs(view - np.rint(view)).max() < 1e-3 for view in (scaled[::8, ::8], scaled)
    ):
        return np.rint(scaled, out=scaled).astype(np.uint8)
    return scaled


def _replace_nonfinite(raw: np.ndarray) -> np.ndarray:
    if raw.dtype.kind != "f":
        return raw
    with np.errstate(over="ignore", invalid="ignore"):
        return np.nan_to_num(raw.astype(np.float32), copy=False, nan=0, posinf=0, neginf=0)


def estimate_intensity_scale(
    raw: np.ndarray, bits: int | None = None, reader_version: int = READER_VERSION
) -> IntensityScale:
    """Return the black level, white level and bit depth that `to_working_range` uses."""
    if raw.dtype == bool:
        return IntensityScale(0, 1, 1)
    if raw.dtype == np.uint8:
        depth = bits if bits and 0 < bits < 8 and raw.max() < 2**bits else 8
        return IntensityScale(0, 2**depth - 1, depth)
    compute_scale = (
        registry.get_entry("compat", "reading-1-scale").load()
        if reader_version == FIRST_READER_VERSION
        else estimate_high_depth_scale
    )
    return compute_scale(_replace_nonfinite(raw), bits)
