"""Conversion between float16, in which tokens are stored, and float32, in which they are processed."""

import cv2
import numpy as np

# OpenCV gives the same values as NumPy ten times as fast, but no release for Intel Macs supports float16.
_OPENCV_SUPPORTS_FLOAT16 = cv2.getVersionMajor() >= 5
# OpenCV interprets an array of up to this many values as a scalar.
_MAX_OPENCV_SCALAR_SIZE = 4


def to_float32(values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Convert `values`. `out`, if given, is a contiguous array of the same shape that receives the result."""
    if out is None and values.dtype == np.float32:
        return values
    return _convert_into(np.empty(values.shape, np.float32) if out is None else out, values, cv2.CV_32F)


def to_float16(values: np.ndarray) -> np.ndarray:
    return _convert_into(np.empty(values.shape, np.float16), values, cv2.CV_16F)


def _convert_into(out: np.ndarray, values: np.ndarray, depth: int) -> np.ndarray:
    if _OPENCV_SUPPORTS_FLOAT16 and values.size > _MAX_OPENCV_SCALAR_SIZE:
        width = values.shape[-1]
        cv2.multiply(values.reshape(-1, width), 1.0, out.reshape(-1, width), dtype=depth)
    else:
        out[...] = values
    return out
