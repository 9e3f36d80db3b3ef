"""PNG, JPEG and BMP."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import BmpImagePlugin, ExifTags, Image, ImageFile, JpegImagePlugin, PngImagePlugin

from cellqc.core.errors import UnreadableImageError
from cellqc.io.color import apply_orientation, apply_palette
from cellqc.io.formats import CORRUPT_FILE_MESSAGE, detect_format
from cellqc.io.readers.exif_time import parse_exif_time
from cellqc.io.readers.keyence import read_keyence_pixel_size
from cellqc.io.stack import ImageStack

# Opened directly, since `Image.open` has a process-wide size limit that is below a stitched well.
_OPENERS: dict[str, Callable[[BinaryIO], ImageFile.ImageFile]] = {
    "PNG": PngImagePlugin.PngImageFile,
    "JPEG": JpegImagePlugin.JpegImageFile,
    "BMP": BmpImagePlugin.BmpImageFile,
}
_PNG_BIT_DEPTH_OFFSET = 24


@contextmanager
def open_stacks(path: Path, reader_version: int) -> Iterator[list[ImageStack]]:
    with path.open("rb") as file:
        header = file.read(_PNG_BIT_DEPTH_OFFSET + 1)
        file.seek(0)
        image = _OPENERS[detect_format(path)](file)
        is_16_bit = image.format == "PNG" and header[_PNG_BIT_DEPTH_OFFSET] == 16

        def read_frame(_: object) -> np.ndarray:
            pixels = _decode_16_bit_png(path) if is_16_bit else _decode_with_pillow(image)
            if image.format == "JPEG" and _is_truncated_jpeg(path, pixels):
                raise UnreadableImageError(CORRUPT_FILE_MESSAGE)
            pixels = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
            # The base class's method, since the PNG override would decode a 16-bit image again.
            return apply_orientation(pixels, Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))

        def get_acquisition_time(_: object) -> datetime | None:
            tags = Image.Image.getexif(image).get_ifd(ExifTags.IFD.Exif)
            return parse_exif_time(tags.get(ExifTags.Base.DateTimeOriginal))

        pixel_size_um = read_keyence_pixel_size(path) if b"KmsFile" in image.info.get("exif", b"") else None
        samples_per_pixel = 3 if len(image.getbands()) >= 3 else 1
        dtype = np.dtype("u2" if is_16_bit else "u1")
        yield [
            ImageStack(
                {},
                image.height,
                image.width,
                samples_per_pixel,
                dtype,
                read_frame,
                pixel_size_um=pixel_size_um,
                get_acquisition_time=get_acquisition_time,
            )
        ]


def _is_truncated_jpeg(path: Path, pixels: np.ndarray) -> bool:
    """Detect data that ends early or in preallocated zeros, which the decoder pads without an error."""
    if (pixels[-1] == 128).all():
        first_padded_row = np.flatnonzero((pixels[:, 0] != 128).any(axis=1)).max(initial=-1) + 1
        # Padding starts at a block boundary, and an image with a gray background also has a gray first row.
        if not (pixels[0] == 128).all() and first_padded_row % 8 in (0, 1, 7):
            return True
    data = path.read_bytes()
    return data.endswith(bytes(8)) and data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda")


def _decode_16_bit_png(path: Path) -> np.ndarray:
    """Pillow would reduce 16-bit color to 8 bits."""
    from imagecodecs import png_decode

    return np.atleast_3d(png_decode(path.read_bytes()))


def _decode_with_pillow(image: ImageFile.ImageFile) -> np.ndarray:
    if image.mode == "P":
        palette = np.zeros((256, 3), np.uint8)
        palette_entries = np.reshape(image.getpalette() or [], (-1, 3))
        palette[: len(palette_entries)] = palette_entries
        return apply_palette(np.asarray(image), palette)
    target_mode = {"1": "L", "CMYK": "RGB"}.get(image.mode)
    return np.atleast_3d(np.asarray(image.convert(target_mode) if target_mode else image))
