"""The scale in the XML that Keyence's BZ microscopes append to a TIFF or JPEG."""

import re
import struct
from pathlib import Path

from cellqc.io.stack import get_square_pixel_size

_TAIL_BYTES = 2**17
_CALIBRATION_PATTERN = re.compile(rb'<Calibration Type="System.Double">(\d{1,19})<')
_WIDTH_PATTERN = re.compile(rb"<(?:Original|Saving)ImageSize[^>]*>\s*<Width[^>]*>(\d+)<")


def read_keyence_pixel_size(path: Path) -> float | None:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        tail = file.read()
    # For an image that was downscaled on saving, the file does not state which size the calibration applies
    # to.
    if not (match := _CALIBRATION_PATTERN.search(tail)) or len(set(_WIDTH_PATTERN.findall(tail))) > 1:
        return None
    # The number is the 64 bits of a float, written as an integer.
    (size_nm,) = struct.unpack("<d", struct.pack("<Q", int(match[1])))
    return get_square_pixel_size(size_nm / 1000)
