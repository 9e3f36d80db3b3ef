"""Conversion of stored color spaces to grayscale or RGB."""

import numpy as np

_MAX_LOOKUP_TABLE_STEP = 3


def apply_palette(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """Look `indices` up in an 8-bit RGB `palette`. A single-hue palette only tints a stain, so it gives
    grayscale.
    """
    intensities = palette.max(axis=1)
    hue = palette[intensities.argmax()] / max(intensities.max(), 1)
    if np.abs(palette - np.outer(intensities, hue)).max() <= 1:
        return intensities[indices][..., None]
    return palette[indices]


def is_display_lookup_table(palette: np.ndarray) -> bool:
    """Return whether `palette` is a smooth gradient, such as Fire, and not that of a quantized photograph."""
    return bool(np.abs(np.diff(palette.astype(int), axis=0)).mean() < _MAX_LOOKUP_TABLE_STEP)


def cmyk_to_rgb(cmyk: np.ndarray) -> np.ndarray:
    max_value = np.iinfo(cmyk.dtype).max
    black_factor = (max_value - cmyk[..., 3:4]) / np.float32(max_value)
    return np.rint((max_value - cmyk[..., :3]) * black_factor).astype(cmyk.dtype)


def apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF or TIFF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::row_step, ::column_step]


def collapse_gray_rgb(pixels: np.ndarray) -> np.ndarray:
    """Return a single channel if the three channels of `pixels` are equal, and otherwise `pixels`."""
    # A subsample is checked first, which rejects nearly every color image.
    for view in (pixels[::16, ::16], pixels):
        if not all(np.array_equal(view[..., 0], view[..., channel]) for channel in (1, 2)):
            return pixels
    return pixels[..., :1]
