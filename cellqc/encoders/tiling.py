"""Encoder inputs: rotated and mirrored views of a small image, or tiles that cover a large one."""

import math
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from cellqc.io.region import Region

# The side of a view, in patches.
VIEW_PATCH_COUNT = 16
# The working scale: this many pixels of a large field fill one view.
TILE_SIDE_PX = 512
# An image up to this size (short side, long side) is not tiled.
MAX_UNTILED_SHAPE = (540, 800)
# A cell has few pixels and a field has hundreds of cells, so each gets one small view.
MAX_CELL_SIDE_PX, CELL_VIEW_PATCH_COUNT = 128, 5
_WHITE_LEVEL = 235


@dataclass(frozen=True, eq=False)
class View:
    """RGB pixels, and the center of each patch as (y, x) fractions of the image size."""

    pixels: np.ndarray
    patch_centers: np.ndarray


def create_views(region: Region, orientation_count: int, patch_size: int) -> list[View]:
    """Create the views of `region`. `orientation_count` (up to 8) applies only to an untiled image."""
    if is_large(region.image.shape):
        return _create_tile_views(region, patch_size)
    if _is_cell(region):
        return _create_whole_image_views(region, CELL_VIEW_PATCH_COUNT, patch_size, range(1))
    return _create_whole_image_views(region, VIEW_PATCH_COUNT, patch_size, range(orientation_count))


def create_overviews(region: Region, orientation_count: int, patch_size: int) -> list[View]:
    """Create views of the whole image at a coarser scale: one for a large field, half-size ones for a
    small image.
    """
    if is_large(region.image.shape):
        return create_single_view(region, patch_size)
    if _is_cell(region):
        return _create_whole_image_views(region, CELL_VIEW_PATCH_COUNT - 1, patch_size, range(1, 2))
    # Use orientations that the finer views do not use.
    return _create_whole_image_views(
        region, VIEW_PATCH_COUNT // 2, patch_size, range(8 - orientation_count, 8)
    )


def create_single_view(region: Region, patch_size: int) -> list[View]:
    return _create_whole_image_views(region, VIEW_PATCH_COUNT, patch_size, range(1))


def is_large(shape: tuple[int, int]) -> bool:
    return min(shape) > MAX_UNTILED_SHAPE[0] or max(shape) > MAX_UNTILED_SHAPE[1]


def _is_cell(region: Region) -> bool:
    return region.object_mask is not None and max(region.image.shape) <= MAX_CELL_SIDE_PX


def _create_whole_image_views(
    region: Region, patch_count: int, patch_size: int, orientations: range
) -> list[View]:
    side = patch_count * patch_size
    pixels, patch_centers = (
        _render_region(region, side, side, patch_size),
        _compute_patch_centers(patch_count),
    )
    return [
        View(_apply_orientation(pixels, orientation), _apply_orientation(patch_centers, orientation))
        for orientation in orientations
    ]


def _create_tile_views(region: Region, patch_size: int) -> list[View]:
    side, working_shape = VIEW_PATCH_COUNT * patch_size, _compute_working_shape(region, patch_size)
    pixels = _render_region(region, working_shape[0], working_shape[1], patch_size)
    tops, lefts = (
        np.linspace(0, length - side, math.ceil(length / side)).round().astype(int)
        for length in working_shape
    )
    return [
        View(
            pixels[top : top + side, left : left + side],
            (_compute_patch_centers(VIEW_PATCH_COUNT) * side + (top, left)) / working_shape,
        )
        for top in tops
        for left in lefts
    ]


def _compute_working_shape(region: Region, patch_size: int) -> list[int]:
    side = VIEW_PATCH_COUNT * patch_size
    return [max(side, round(length * side / TILE_SIDE_PX)) for length in region.image.shape]


def _compute_patch_centers(patch_count: int) -> np.ndarray:
    return (np.indices((patch_count, patch_count)).transpose(1, 2, 0) + 0.5) / patch_count


def _apply_orientation(array: np.ndarray, orientation: int) -> np.ndarray:
    """Apply one of the eight symmetries of a square. The first four alternate between unmirrored and
    mirrored.
    """
    rotated = np.rot90(array, orientation % 4)
    return rotated[:, ::-1] if (orientation + orientation // 4) % 2 else rotated


def _render_region(region: Region, height: int, width: int, patch_size: int) -> np.ndarray:
    """Return RGB at the given size and a standard exposure. Pixels well outside the object mask get their
    median.
    """
    image = region.image
    source_pixels = image.pixels if image.kind in ("colour", "pair") else image.gray
    if is_large(image.shape):
        source_pixels = region.memoize(
            ("working scale", patch_size),
            partial(_resize_as_float32, source_pixels, *_compute_working_shape(region, patch_size)),
        )
    pixels = _resize_as_float32(source_pixels, height, width)
    if image.kind == "pair":
        # One gain for the whole field preserves the relative brightness of its cells.
        white_level = region.memoize_on_field(
            "white", lambda: np.percentile(region.field.pixels[::2, ::2], 99.5, (0, 1))
        )
        pixels = (pixels * (_WHITE_LEVEL / np.maximum(white_level, 1e-3)))[..., [0, 1, 0]]
    else:
        pixels = pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
        pixels *= _WHITE_LEVEL / max(
            np.percentile(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[::2, ::2], 99.5), 1e-3
        )
    if region.object_mask is not None:
        resized_mask = cv2.resize(
            region.object_mask.mask.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST
        )
        is_background = (
            cv2.dilate(resized_mask, np.ones((1 + 2 * (min(height, width) // 25),) * 2, np.uint8)) == 0
        )
        if is_background.any():
            pixels[is_background] = np.median(pixels[is_background], axis=0)
    return np.clip(pixels, 0, 255)


def _resize_as_float32(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    # Convert to float first, so that 8-bit and 16-bit copies of an image are not rounded differently.
    is_downsampling = pixels.shape[0] >= height and pixels.shape[1] >= width
    interpolation = cv2.INTER_AREA if is_downsampling else cv2.INTER_CUBIC
    # A channel at a time, which keeps the float copy small.
    return cv2.merge(
        [
            cv2.resize(np.asarray(channel, np.float32), (width, height), interpolation=interpolation)
            for channel in cv2.split(pixels)
        ]
    )
