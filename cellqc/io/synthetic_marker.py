"""A header marker that keeps people and models from mistaking synthetic image files for real ones."""

from pathlib import Path

import numpy as np

SYNTHETIC_MARKER = "CellQC synthetic image"
_HEADER_BYTES = 2048


def save_synthetic_image(path: Path, pixels: np.ndarray, title: str = "") -> None:
    """Write an 8-bit grayscale or RGB PNG with the marker."""
    from PIL import Image, PngImagePlugin

    header = PngImagePlugin.PngInfo()
    header.add_text("Description", SYNTHETIC_MARKER)
    if title:
        header.add_text("Title", title)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "PNG", pnginfo=header, compress_level=1)


def read_synthetic_title(path: Path) -> str:
    """Return the title that `save_synthetic_image` wrote, or ""."""
    from PIL import Image

    if not is_synthetic(path):
        return ""
    with Image.open(path) as image:
        return image.info.get("Title", "")


def is_synthetic(path: Path) -> bool:
    with path.open("rb") as file:
        return SYNTHETIC_MARKER.encode() in file.read(_HEADER_BYTES)
