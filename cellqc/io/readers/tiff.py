"""TIFF and its variants: OME-TIFF, ImageJ stacks, MetaMorph and LSM."""

import logging
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from cellqc.core.errors import UnreadableImageError
from cellqc.io import limits
from cellqc.io.color import apply_orientation, apply_palette, cmyk_to_rgb, is_display_lookup_table
from cellqc.io.formats import CORRUPT_FILE_MESSAGE
from cellqc.io.intensity_scaling import estimate_intensity_scale
from cellqc.io.readers.tiff_metadata import (
    get_acquisition_time,
    get_declared_bit_depth,
    get_ome_stage_position,
    has_ambiguous_z_axis,
    parse_ome_images,
    restrict_ome_xml_to_file,
)
from cellqc.io.readers.tiff_pixel_size import read_pixel_size
from cellqc.io.source import FIRST_READER_VERSION
from cellqc.io.stack import FrameIndex, ImageStack

# Errors are reported in the file's result row, not on the terminal.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_JPEG_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_DESCRIPTION_TAG = 270
_MAX_THUMBNAIL_SIDE_PX = 512
_MAX_TRAILING_CHANNELS = 8


@contextmanager
def open_stacks(path: Path, reader_version: int) -> Iterator[list[ImageStack]]:
    with _open_tiff(path) as tiff:
        if _is_truncated(tiff):
            raise UnreadableImageError(CORRUPT_FILE_MESSAGE)
        longest_side = max(_get_longest_side(series.keyframe) for series in tiff.series)
        yield [
            replace(
                _build_stack(
                    tiff,
                    series,
                    get_declared_bit_depth(tiff, series.keyframe, ome, reader_version),
                    reader_version,
                ),
                pixel_size_um=read_pixel_size(path, tiff, series.keyframe, ome),
                get_acquisition_time=partial(get_acquisition_time, tiff, series.keyframe, ome),
                get_stage_position=partial(get_ome_stage_position, ome),
                has_ambiguous_z_axis=has_ambiguous_z_axis(tiff, series, ome),
            )
            for series, ome in zip(tiff.series, parse_ome_images(tiff), strict=True)
            if not _is_thumbnail(series, longest_side)
        ]


@contextmanager
def _open_tiff(path: Path) -> Iterator[TiffFile]:
    """Open the file in isolation, so that each file of a multi-file set yields only its planes, even if
    renamed.
    """
    with path.open("rb") as file:
        options: dict[str, Any] = {"name": "image", "_multifile": False, "is_ndtiff": False}
        with TiffFile(file, **options) as tiff:
            if not (xml := restrict_ome_xml_to_file(tiff.ome_metadata)):
                yield tiff
                return
        file.seek(0)
        with TiffFile(file, omexml=xml, **options) as tiff:
            yield tiff


def _is_truncated(tiff: TiffFile) -> bool:
    """tifffile returns the readable part of a truncated stack, which looks like a smaller valid one."""
    first_tags, _ = _read_ifd(tiff, tiff.pages.first.offset)
    _, next_ifd_offset = _read_ifd(tiff, tiff.pages[-1].offset)
    declared_image_count = (tiff.imagej_metadata or {}).get("images", 1)
    return (
        next_ifd_offset > tiff.pages[-1].offset
        or (_DESCRIPTION_TAG in first_tags and _DESCRIPTION_TAG not in tiff.pages.first.tags)
        or (
            declared_image_count > len(tiff.pages) and tiff.series[0].kind not in ("imagej", "ome", "mmstack")
        )
    )


def _read_ifd(tiff: TiffFile, offset: int) -> tuple[list[int], int]:
    """Return the tag codes of the image file directory at `offset`, and the offset of the next one."""
    file, layout = tiff.filehandle, tiff.tiff
    file.seek(offset)
    (tag_count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    tags = [struct.unpack_from(f"{tiff.byteorder}H", file.read(layout.tagsize))[0] for _ in range(tag_count)]
    return tags, struct.unpack(layout.offsetformat, file.read(layout.offsetsize))[0]


def _get_longest_side(page: TiffPage) -> int:
    return max(page.imagelength, page.imagewidth)


def _is_thumbnail(series: TiffPageSeries, longest_side: int) -> bool:
    side = _get_longest_side(series.keyframe)
    if side == longest_side:
        return False
    if series.keyframe.is_reduced or series.name.lower() in ("thumbnail", "label", "macro"):
        return True
    return series.kind != "ome" and side <= min(_MAX_THUMBNAIL_SIDE_PX, longest_side / 3)


def _build_stack(tiff: TiffFile, series: TiffPageSeries, bits: int | None, reader_version: int) -> ImageStack:
    keyframe = series.keyframe
    shape = series.shape
    if (
        series.kind == "shaped"
        and len(shape) == 3
        and keyframe.imagewidth <= _MAX_TRAILING_CHANNELS < shape[0]
    ):
        # A height × width × channels array, which tifffile stores as one page per row.
        return ImageStack({}, *shape, series.dtype, lambda _: series.asarray(), False, bits)
    page_indices = _get_page_indices(series)
    axes = _assign_axis_letters(series.axes[: page_indices.ndim])
    sizes = dict(zip(axes, page_indices.shape, strict=True))
    if keyframe.imagedepth > 1:
        sizes["Z"] = keyframe.imagedepth

    imagej_metadata = tiff.imagej_metadata or {}

    def get_page_index(index: FrameIndex) -> int:
        return int(page_indices[tuple(index.get(axis, 0) for axis in axes)])

    def has_frame(index: FrameIndex) -> bool:
        return not _can_have_gaps(series) or series[get_page_index(index)] is not None

    def read_frame(index: FrameIndex) -> np.ndarray:
        raw = _read_page(tiff, series, get_page_index(index))
        planes = raw.reshape(keyframe.shaped)[:, index.get("Z", 0) if keyframe.imagedepth > 1 else 0]
        pixels = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
        if not (
            imagej_metadata and reader_version != FIRST_READER_VERSION and _has_display_lookup_table(keyframe)
        ):
            pixels = _apply_photometric(pixels, keyframe, bits, reader_version)
        return apply_orientation(pixels, keyframe.tags.valueof("Orientation", 1))

    is_color = keyframe.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
    samples_per_pixel = min(3, keyframe.samplesperpixel) if is_color else _count_stain_samples(keyframe)
    channel_count = sizes.get("C", 1)
    return ImageStack(
        sizes,
        keyframe.imagelength,
        keyframe.imagewidth,
        samples_per_pixel,
        series.dtype,
        read_frame,
        is_color,
        None if keyframe.photometric == PHOTOMETRIC.PALETTE else bits,
        has_frame=has_frame,
        channel_bits=[bits] * channel_count
        if channel_count > 1 and is_color and samples_per_pixel == 3
        else (),
    )


def _can_have_gaps(series: TiffPageSeries) -> bool:
    return series.kind in ("ome", "mmstack") and not series.is_truncated


def _get_page_indices(series: TiffPageSeries) -> np.ndarray:
    """Return the page indices, shaped as the leading axes, without the positions that other files contain."""
    page_count = series.size // series.keyframe.size
    leading_shape = next(
        series.shape[:n] for n in range(series.ndim + 1) if prod(series.shape[:n]) == page_count
    )
    limits.check_plane_count(page_count)
    page_indices = np.arange(page_count).reshape(leading_shape)
    if not leading_shape or not _can_have_gaps(series):
        return page_indices
    is_present = np.reshape([page is not None for page in series], leading_shape)
    return page_indices[np.ix_(*(np.unique(positions) for positions in np.nonzero(is_present)))]


def _assign_axis_letters(axes: str) -> list[str]:
    """Give each unnamed or repeated axis a unique letter, starting with "I" for pages."""
    unused_letters = iter("IJKLNOUVW")
    return [axis if axis in "TZCRM" and axes.count(axis) == 1 else next(unused_letters) for axis in axes]


def _read_page(tiff: TiffFile, series: TiffPageSeries, page_index: int) -> np.ndarray:
    keyframe = series.keyframe
    if series.is_truncated and series.dataoffset:  # One header describes contiguous frames.
        tiff.filehandle.seek(series.dataoffset + page_index * keyframe.nbytes)
        return tiff.filehandle.read_array(tiff.byteorder + series.dtype.char, keyframe.size)
    page = series[page_index]
    if page is None:
        raise UnreadableImageError("A plane is missing: the acquisition may have been stopped early.")
    byte_counts = page.databytecounts
    end = max(offset + byte_count for offset, byte_count in zip(page.dataoffsets, byte_counts, strict=True))
    # tifffile fills unwritten parts with black. Only a tiled mosaic may leave some out.
    has_unwritten_chunks = (
        not any(byte_counts) if keyframe.is_tiled else not all(byte_counts) or not all(page.dataoffsets)
    )
    if end > tiff.filehandle.size or has_unwritten_chunks or len(byte_counts) < prod(keyframe.chunked):
        raise UnreadableImageError(CORRUPT_FILE_MESSAGE)
    return page.asarray(maxworkers=1)


def _count_stain_samples(page: TiffPage) -> int:
    return page.samplesperpixel - sum(kind != EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples[-1:])


def _convert_colormap(colormap: np.ndarray) -> np.ndarray:
    return (colormap.T >> (8 if colormap.max() > 255 else 0)).astype(np.uint8)


def _has_display_lookup_table(page: TiffPage) -> bool:
    """ImageJ saves its lookup table as a palette or as min-is-white, and leaves the values as they were."""
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        return is_display_lookup_table(_convert_colormap(page.colormap))
    return page.photometric == PHOTOMETRIC.MINISWHITE


def _apply_photometric(
    pixels: np.ndarray, page: TiffPage, bits: int | None, reader_version: int
) -> np.ndarray:
    match page.photometric:
        case PHOTOMETRIC.MINISBLACK:
            return pixels[..., : _count_stain_samples(page)]
        case PHOTOMETRIC.MINISWHITE:
            return _invert_pixels(
                pixels[..., : _count_stain_samples(page)], page.bitspersample, bits, reader_version
            )
        case PHOTOMETRIC.PALETTE if page.colormap is not None:
            indices = pixels[..., 0].view(np.uint8) if pixels.dtype == bool else pixels[..., 0]
            return apply_palette(indices, _convert_colormap(page.colormap))
        case PHOTOMETRIC.SEPARATED:
            return cmyk_to_rgb(pixels)
        case PHOTOMETRIC.RGB:
            return pixels[..., :3]
        case PHOTOMETRIC.YCBCR if page.compression in _JPEG_COMPRESSIONS:
            return pixels[..., :3]
    raise UnreadableImageError("CellQC does not read this TIFF's colour space. Export it as grey or RGB.")


def _invert_pixels(
    pixels: np.ndarray, storage_bits: int, bits: int | None, reader_version: int
) -> np.ndarray:
    if pixels.dtype == bool:
        return ~pixels
    if pixels.dtype.kind != "u":
        return max(np.nanmax(pixels), 1) - pixels
    white = 2**storage_bits - 1
    if storage_bits == 16 and reader_version == FIRST_READER_VERSION:
        white = 4095 if pixels.max() < 4096 else white
    elif storage_bits == 16:
        white = min(white, round(estimate_intensity_scale(pixels, bits).white))
    return white - np.minimum(pixels, white)
