"""Loading of an `ImageSource` as an `ImageData`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from cellqc.core.errors import NotAnImageError, UnreadableImageError
from cellqc.io.channels import get_channel_numbers, parse_channel
from cellqc.io.color import collapse_gray_rgb
from cellqc.io.formats import open_stacks
from cellqc.io.image_data import ImageData
from cellqc.io.intensity_scaling import to_working_range
from cellqc.io.source import FIRST_READER_VERSION, ImageSource, LoadSettings
from cellqc.io.stack import FrameIndex, ImageStack, locate_field
from cellqc.io.z_projection import read_field

DEFAULT_LOAD_SETTINGS = LoadSettings()


def load_image(source: ImageSource, settings: LoadSettings = DEFAULT_LOAD_SETTINGS) -> ImageData:
    """Decode `source`. Raises `UnreadableImageError`, `NotAnImageError` or `LimitExceededError`, with a
    user-facing message.
    """
    if source.problem:
        raise (NotAnImageError if source.problem == "skipped" else UnreadableImageError)(source.reason)
    if source.nucleus_path:
        return _load_channel_pair(source.nucleus_path, source.path, source.plane, settings)
    with open_stacks(source.path, settings.reader_version) as stacks:
        requested_channels = get_channel_numbers(settings)
        stack, index = _locate_with_settings(apply_channel_layout(stacks, settings), source.plane, settings)
        # A file that was selected by its name is the requested channel, regardless of its contents.
        if len(requested_channels) == 1 and "C" not in stack.sizes and parse_channel(source.name):
            requested_channels = ()
        raw = read_field(stack, index, settings.depth)
        kind: Literal["grey", "colour", "pair", "channels"] = "channels"
        if stack.is_color and raw.shape[2] == 3 and stack.sizes.get("C", 1) == 1:
            raw, kind = collapse_gray_rgb(raw), "colour"
        if requested_channels and max(raw.shape[2], stack.sizes.get("C", 1)) > 1:
            raw, kind = (
                raw[..., _find_channel_indices(requested_channels, stack, index, raw.shape[2])],
                "pair",
            )
        elif settings.nucleus and settings.protein and raw.shape[2] == 1:
            raise UnreadableImageError("It has one channel, but a nucleus and a protein channel are needed.")
        pixels = raw if stack.channel_bits else to_working_range(raw, stack.bits, settings.reader_version)
        return ImageData(
            np.ascontiguousarray(pixels), "grey" if raw.shape[2] == 1 else kind, stack.pixel_size_um
        )


def _find_channel_indices(
    requested_channels: tuple[int, ...], stack: ImageStack, index: FrameIndex, channel_count: int
) -> list[int]:
    """Return the indices of `requested_channels` among those read. A missing channel does not renumber
    later ones.
    """
    slices_by_channel = stack.get_acquired_slices(index)
    samples_per_channel = channel_count // len(slices_by_channel)
    channel_numbers = [
        channel * samples_per_channel + sample + 1
        for channel in slices_by_channel
        for sample in range(samples_per_channel)
    ]
    if missing_channels := set(requested_channels) - set(channel_numbers):
        raise UnreadableImageError(
            f"It has no channel {max(missing_channels)}, only {', '.join(map(str, channel_numbers))}."
        )
    return [channel_numbers.index(channel_number) for channel_number in requested_channels]


def apply_channel_layout(stacks: list[ImageStack], settings: LoadSettings) -> list[ImageStack]:
    """Treat unnamed pages as channels if `settings` select channels by number."""
    return [_treat_pages_as_channels(stack) for stack in stacks] if get_channel_numbers(settings) else stacks


def _treat_pages_as_channels(stack: ImageStack) -> ImageStack:
    if stack.channel_count > 1 or list(stack.field_sizes) != ["I"]:
        return stack
    sizes = {"C" if axis == "I" else axis: size for axis, size in stack.sizes.items() if size > 1}

    def to_page_index(index: FrameIndex) -> FrameIndex:
        return {**index, "I": index.get("C", 0), "C": 0}

    return replace(
        stack,
        sizes=sizes,
        read_frame=lambda index: stack.read_frame(to_page_index(index)),
        has_frame=lambda index: stack.has_frame(to_page_index(index)),
    )


def _locate_with_settings(
    stacks: list[ImageStack], plane: int, settings: LoadSettings
) -> tuple[ImageStack, FrameIndex]:
    stack, index = locate_field(stacks, plane)
    stack = replace(stack, bits=settings.bit_depth or stack.bits)
    if settings.reader_version == FIRST_READER_VERSION:
        return replace(stack, has_frame=lambda _: True, channel_bits=()), index
    return (_normalize_channel_types(stack) if stack.channel_bits else stack), index


def _normalize_channel_types(stack: ImageStack) -> ImageStack:
    """Convert channels of different types to one grayscale plane each, in the working range."""

    def read_frame(index: FrameIndex) -> np.ndarray:
        pixels = to_working_range(stack.read_frame(index), stack.channel_bits[index["C"]])
        return ImageData(pixels, "colour" if pixels.shape[2] == 3 else "grey").gray[..., None]

    return replace(stack, read_frame=read_frame, samples_per_pixel=1)


def _load_channel_pair(
    nucleus_path: Path, protein_path: Path, plane: int, settings: LoadSettings
) -> ImageData:
    try:
        nucleus_pixels, nucleus_stack = _read_stain(nucleus_path, plane, settings)
    except UnreadableImageError as error:
        raise UnreadableImageError(f"Its nucleus file cannot be read. {error}") from error
    protein_pixels, protein_stack = _read_stain(protein_path, plane, settings)
    if nucleus_pixels.shape != protein_pixels.shape:
        raise UnreadableImageError("It is not the same size as its nucleus file.")
    if (nucleus_pixels.dtype, nucleus_stack.bits) == (protein_pixels.dtype, protein_stack.bits):
        # Scale both together, since a faint stain alone would be mistaken for a lower bit depth.
        pixels = to_working_range(
            np.dstack([nucleus_pixels, protein_pixels]), protein_stack.bits, settings.reader_version
        )
    else:
        stains = (nucleus_pixels, nucleus_stack.bits), (protein_pixels, protein_stack.bits)
        pixels = np.dstack([to_working_range(raw, bits, settings.reader_version) for raw, bits in stains])
    return ImageData(pixels, "pair", protein_stack.pixel_size_um)


def _read_stain(path: Path, plane: int, settings: LoadSettings) -> tuple[np.ndarray, ImageStack]:
    with open_stacks(path, settings.reader_version) as stacks:
        stack, index = _locate_with_settings(stacks, plane, settings)
        # A stain exported as RGB has its values in the brightest component.
        return read_field(stack, index, settings.depth).max(axis=2), stack
