"""Downscaled images for display."""

import cv2
import numpy as np

from cellqc.io.image_data import ImageData

THUMBNAIL_SIDE_PX = 320
_DIM_THRESHOLD = 100


def create_preview(image: ImageData, max_side: int, enlarge: bool = False) -> np.ndarray:
    """Return uint8 RGB, at most `max_side` pixels long. Stains and other dim images are brightened."""
    scale = max_side / max(image.shape)
    scale = scale if enlarge else min(scale, 1)
    size = [max(1, round(length * scale)) for length in image.shape[::-1]]
    pixels = image.gray if image.kind == "channels" else image.pixels
    if scale < 0.25:
        # Area averaging is much faster at an integer ratio.
        pixels = cv2.resize(pixels, [2 * length for length in size], interpolation=cv2.INTER_LINEAR)
    resized = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    rgb = (ImageData.from_array(resized) if resized.ndim == 2 else ImageData(resized, image.kind)).rgb
    brightest = np.percentile(rgb[::2, ::2], 99.7, axis=(0, 1) if image.kind == "pair" else None)
    if image.kind == "pair" or brightest < _DIM_THRESHOLD:
        rgb = rgb * (230 / np.maximum(brightest, 4))
    return np.clip(rgb, 0, 255).astype(np.uint8)


def encode_jpeg(rgb: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 88])[
        1
    ].tobytes()
