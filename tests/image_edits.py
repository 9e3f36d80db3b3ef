"""Image edits that should not change measurements. Each takes and returns 8-bit pixels."""

import cv2
import numpy as np


def stretch_contrast(pixels):
    low, high = np.percentile(pixels, [0.175, 99.825])
    return np.clip((pixels - low) * (255 / (high - low)), 0, 255).astype(np.uint8)


def compress_as_jpeg(pixels, quality=40):
    jpeg_bytes = cv2.imencode(
        ".jpg", pixels[..., ::-1] if pixels.ndim == 3 else pixels, [cv2.IMWRITE_JPEG_QUALITY, quality]
    )[1]
    return cv2.imdecode(jpeg_bytes, cv2.IMREAD_COLOR_RGB if pixels.ndim == 3 else cv2.IMREAD_GRAYSCALE)


def halve_size(pixels):
    return cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def double_size(pixels):
    return cv2.resize(pixels, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)


def add_scale_bar(pixels, intensity=255):
    """Draw a scale bar and its caption at the bottom left."""
    height, width = pixels.shape[:2]
    edited_pixels, left, top = pixels.copy(), width // 20, height * 23 // 25
    edited_pixels[top : top + max(3, height // 120), left : left + width // 5] = intensity
    _draw_text(edited_pixels, "200 um", (left + width // 25, top - height // 70), intensity)
    return edited_pixels


def add_timestamp(pixels, intensity=255):
    edited_pixels = pixels.copy()
    _draw_text(edited_pixels, "B07  2026-03-14 09:45", (pixels.shape[1] // 30, len(pixels) // 14), intensity)
    return edited_pixels


def add_banner(pixels, background=0):
    """Append a strip of text below the image."""
    banner = np.full_like(pixels[: len(pixels) // 9], background)
    _draw_text(
        banner,
        "Plate 3  well B07  10x phase",
        (pixels.shape[1] // 30, len(banner) * 2 // 3),
        255 * (background < 128),
    )
    return np.concatenate([pixels, banner])


def _draw_text(pixels, text, origin, intensity):
    font_scale = pixels.shape[1] / 900
    cv2.putText(
        pixels,
        text,
        origin,
        cv2.FONT_HERSHEY_SIMPLEX,
        font_scale,
        (intensity,) * 3,
        max(1, round(2 * font_scale)),
        cv2.LINE_AA,
    )
