"""Annotations as label images: 0 is unannotated, and the classes count from 1."""

import io

import cv2
import numpy as np
from PIL import Image

from cellqc.core.errors import UnreadableImageError, UnusableImageError


def encode_annotations_png(annotations: np.ndarray) -> bytes:
    """Return an 8-bit grayscale PNG, which napari and ilastik open as labels."""
    return cv2.imencode(".png", annotations)[1].tobytes()


def decode_annotations(data: bytes, shape: tuple[int, int], class_count: int, file_name: str) -> np.ndarray:
    """Return the uint8 annotations in a label image, for an image of `shape`. `file_name` is for error
    messages.

    A palette image gives its indices, whatever their colors.
    """
    try:
        with Image.open(io.BytesIO(data), formats=["PNG", "TIFF"]) as image:
            if image.size != shape[::-1]:
                raise UnusableImageError(
                    f"{file_name} is {image.width} × {image.height} pixels, but its image is {shape[1]} × {shape[0]}. "
                    "Export the strokes at the size of the image."
                )
            pixels = np.asarray(image)
            has_alpha = image.mode in ("LA", "RGBA")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnreadableImageError(
            f"{file_name} is not a PNG of strokes, or is damaged. Export it again."
        ) from error
    if has_alpha:
        pixels = pixels[..., :-1] * (pixels[..., -1:] > 0)
    if pixels.ndim == 3:
        if (pixels != pixels[..., :1]).any():
            raise UnusableImageError(
                f"{file_name} holds colours, not class numbers. Export the labels themselves, not a picture of them."
            )
        pixels = pixels[..., 0]
    annotations = pixels.astype(np.uint8)
    if (is_invalid := (annotations != pixels) | (annotations > class_count)).any():
        raise UnusableImageError(
            f"{file_name} holds the value {pixels[is_invalid].max():g}, but the map has {class_count} classes. "
            f"Use 0 where nothing is painted, and 1 to {class_count} for the classes in their order."
        )
    return annotations
