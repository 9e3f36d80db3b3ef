"""A description of a file's contents, and of the fields that CellQC would grade in it."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from cellqc.core.errors import LimitExceededError, NotAnImageError, UnreadableImageError
from cellqc.io.discovery import discover_images
from cellqc.io.formats import detect_format, open_stacks
from cellqc.io.intensity_scaling import estimate_intensity_scale
from cellqc.io.loader import DEFAULT_LOAD_SETTINGS, load_image
from cellqc.io.source import LoadSettings, split_plane_suffix
from cellqc.io.stack import ImageStack

# Reading every plane of a larger series, only to state its range, would take too long.
_MAX_VALUES_FOR_RANGE = 500_000_000


def inspect_file(path: str | Path, settings: LoadSettings = DEFAULT_LOAD_SETTINGS) -> dict[str, Any]:
    """What `cellqc inspect --json` prints about the image file at `path`, read with `settings`.

    The values of the first series are repeated at the top, since most files have one.
    """
    path = Path(path)
    try:
        if path.is_dir() or detect_format(path) == "ZIP":
            raise NotAnImageError("Give one image file, not a folder, zip or document.")
        sources = discover_images([path], settings)
        image = load_image(sources[0], settings)
        with open_stacks(path, settings.reader_version) as stacks:
            series = [_describe_stack(stack, settings.bit_depth) for stack in stacks]
    except (UnreadableImageError, LimitExceededError) as error:
        raise type(error)(f"{path.name}: {error}") from error
    depth = "each" if "slice" in split_plane_suffix(sources[0].name)[1] else settings.depth
    return {
        "file": split_plane_suffix(sources[0].name)[0],
        "format": detect_format(path),
        **series[0],
        "series": series,
        "graded": {
            "images": [source.name for source in sources],
            "height": image.shape[0],
            "width": image.shape[1],
            "kind": image.kind,
            "channels": image.pixels.shape[2],
            "depth": depth if any("Z" in description["axes"] for description in series) else None,
            "note": sources[0].note,
        },
    }


def _describe_stack(stack: ImageStack, bit_depth: int | None) -> dict[str, Any]:
    sizes = {axis: size for axis, size in stack.sizes.items() if size > 1}
    indices = (
        dict(zip(sizes, coordinates, strict=True)) for coordinates in product(*map(range, sizes.values()))
    )
    indices = (index for index in indices if stack.has_frame(index))
    reads_all_planes = (
        stack.plane_count * stack.height * stack.width * stack.samples_per_pixel <= _MAX_VALUES_FOR_RANGE
    )
    first_frame = stack.read_frame(next(indices))
    ranges = [
        _compute_value_range(first_frame),
        *(_compute_value_range(stack.read_frame(index)) for index in (indices if reads_all_planes else ())),
    ]
    shape = (
        sizes
        | {"Y": stack.height, "X": stack.width}
        | ({"S": stack.samples_per_pixel} if stack.samples_per_pixel > 1 else {})
    )
    return {
        "axes": "".join(shape),
        "shape": list(shape.values()),
        "dtype": stack.dtype.name,
        "bit_depth": estimate_intensity_scale(first_frame, bit_depth or stack.bits).bits,
        "range": [min(low for low, _ in ranges), max(high for _, high in ranges)]
        if reads_all_planes
        else None,
        "pixel_size_um": stack.pixel_size_um,
    }


def _compute_value_range(frame: np.ndarray) -> tuple[float, float]:
    if frame.dtype.kind == "f":
        frame = np.nan_to_num(frame, nan=0, posinf=0, neginf=0)
    return frame.min().item() + 0, frame.max().item() + 0
