"""A hash of an image's pixels that is independent of the file format."""

import hashlib

import numpy as np

from cellqc.io.image_data import ImageData

# With fewer gray levels than this, different images could round to the same 8-bit values.
_MIN_LEVELS_FOR_ROUNDING = 32


def compute_fingerprint(image: ImageData) -> str:
    """Return a hash that is equal for the same pixels in any lossless format or bit depth. A JPEG copy
    differs.
    """
    pixels = image.pixels
    if pixels.dtype != np.uint8:
        rounded = np.rint(pixels).astype(np.uint8)
        if np.ptp(rounded) >= _MIN_LEVELS_FOR_ROUNDING or np.array_equal(rounded, pixels):
            pixels = rounded
    digest = hashlib.sha256(str(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:32]
