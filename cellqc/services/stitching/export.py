"""Mosaics for export, in the pixel type and channels of their source files."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cellqc.core.cache import DiskCache
from cellqc.extraction.specimens import load_visibility_mask, render_mosaic
from cellqc.io.color import collapse_gray_rgb
from cellqc.io.formats import open_stacks
from cellqc.io.loader import apply_channel_layout
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.io.stack import ImageStack, locate_field
from cellqc.io.z_projection import read_field
from cellqc.registration.context import read_context
from cellqc.registration.illumination import blend_corrected_fields
from cellqc.registration.mosaic import FieldArrays, MosaicLayout, blend_fields, compute_fill_value


class ExportedMosaic(NamedTuple):
    # Height x width x channels.
    pixels: np.ndarray
    is_rgb: bool
    pixel_size_um: float | None


class _MixedFormatsError(Exception):
    """The fields of one mosaic differ in pixel type or channel count."""


def export_mosaic(
    layout: MosaicLayout,
    sources: Sequence[ImageSource],
    load_settings: LoadSettings,
    cache: DiskCache,
    scale: float,
    flatten: bool,
) -> ExportedMosaic:
    """Fields of mixed formats give 8 bits. Pixels outside every frame are 0, and overlays take the median."""
    reference_member = layout.distinct_members[0]
    reference_pixels, stack = _read_raw_pixels(sources[reference_member], load_settings)
    is_rgb = stack.is_color and stack.samples_per_pixel == reference_pixels.shape[2] == 3

    def load_field(member: int) -> FieldArrays:
        raw_pixels = (
            reference_pixels
            if member == reference_member
            else _read_raw_pixels(sources[member], load_settings)[0]
        )
        if (raw_pixels.dtype, raw_pixels.shape[2]) != (reference_pixels.dtype, reference_pixels.shape[2]):
            raise _MixedFormatsError
        valid_mask = load_visibility_mask(
            sources[member], (raw_pixels.shape[0], raw_pixels.shape[1]), load_settings, cache
        )
        return np.nan_to_num(raw_pixels, copy=raw_pixels.dtype.kind == "f", posinf=0, neginf=0), valid_mask

    dtype = reference_pixels.dtype
    try:
        pixels, coverage = (blend_corrected_fields if flatten else blend_fields)(layout, load_field, scale)
    except _MixedFormatsError:
        image, coverage = render_mosaic(layout, sources, load_settings, scale, flatten)
        pixels, is_rgb, dtype = image.pixels, image.kind == "colour", np.dtype(np.uint8)
    in_frame = np.zeros(coverage.shape, bool)
    for member in layout.distinct_members:
        in_frame[layout.get_field_slices(member, scale)] = True
    pixels[in_frame & ~coverage] = compute_fill_value(pixels, coverage)
    pixels *= in_frame[..., None]
    # Blending is done in float32, which holds integers of up to 16 bits exactly.
    dtype = np.dtype(
        np.uint8 if dtype.kind == "b" else np.float32 if dtype.kind == "f" or dtype.itemsize > 2 else dtype
    )
    if dtype.kind in "ui":
        np.rint(np.clip(pixels, np.iinfo(dtype).min, np.iinfo(dtype).max, out=pixels), out=pixels)
    pixel_size_um = (
        stack.pixel_size_um or read_context(sources[reference_member], load_settings).nominal_pixel_size_um
    )
    return ExportedMosaic(pixels.astype(dtype, copy=False), is_rgb, pixel_size_um and pixel_size_um / scale)


def count_channels(source: ImageSource, load_settings: LoadSettings) -> int:
    """Return the channel count of the source's mosaic, from its header."""
    with open_stacks(source.path, load_settings.reader_version) as stacks:
        return (
            2
            if source.nucleus_path
            else locate_field(apply_channel_layout(stacks, load_settings), source.plane)[0].channel_count
        )


def _read_raw_pixels(source: ImageSource, load_settings: LoadSettings) -> tuple[np.ndarray, ImageStack]:
    """A pair of stain files gives two channels, the nuclear stain first. Gray that was saved as RGB gives one."""
    planes = []
    for path in filter(None, (source.nucleus_path, source.path)):
        with open_stacks(path, load_settings.reader_version) as stacks:
            stack, index = locate_field(apply_channel_layout(stacks, load_settings), source.plane)
            raw_pixels = read_field(stack, index, load_settings.depth)
        planes.append(
            collapse_gray_rgb(raw_pixels)
            if stack.is_color and stack.samples_per_pixel == raw_pixels.shape[2] == 3
            else raw_pixels
        )
    return (np.dstack([plane.max(axis=2) for plane in planes]) if source.nucleus_path else planes[0]), stack
