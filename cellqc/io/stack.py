"""The output of every format's reader: a series of frames, described by its header and read on demand."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import product
from math import inf, prod

import numpy as np

from cellqc.core.errors import UnreadableImageError
from cellqc.io import limits

# The axes along which each position is a separate field. Depth (Z) and channels (C) stay within one field.
FIELD_AXES = {"T": "time", "R": "position", "M": "tile", "I": "page", "Z": "slice"}
# The largest relative difference between the sides of a square pixel.
_SQUARE_PIXEL_TOLERANCE = 0.02
FrameIndex = Mapping[str, int]


@dataclass(frozen=True)
class ImageStack:
    """`read_frame(index)` returns height × width × samples, with black lowest, colors as RGB and no alpha."""

    # The axes before height and width, in the file's order.
    sizes: Mapping[str, int]
    height: int
    width: int
    samples_per_pixel: int
    dtype: np.dtype
    read_frame: Callable[[FrameIndex], np.ndarray]
    # Whether three samples are red, green and blue rather than three stains.
    is_color: bool = True
    # The camera's bit depth, where the file declares it.
    bits: int | None = None
    pixel_size_um: float | None = None
    # Whether a frame was acquired. Formats index their planes as a full grid, even where it has gaps.
    has_frame: Callable[[FrameIndex], bool] = lambda _: True
    # Each channel's declared depth, given only where the channels differ in type or depth.
    channel_bits: Sequence[int | None] = ()
    # A field's acquisition time, if the file states it.
    get_acquisition_time: Callable[[FrameIndex], datetime | None] = lambda _: None
    # The file has a Z axis but no slice spacing, so the slices may be time points.
    has_ambiguous_z_axis: bool = False
    # A field's (x, y) on the stage in micrometers, if the file states it.
    get_stage_position: Callable[[FrameIndex], tuple[float, float] | None] = lambda _: None

    def __post_init__(self) -> None:
        if min(self.height, self.width, self.samples_per_pixel, *self.sizes.values()) < 1:
            raise UnreadableImageError("The image has no pixels. Export it again.")
        if self.dtype.kind not in "buif":
            raise UnreadableImageError(
                "The pixels are not brightness values. Export the image as an ordinary TIFF."
            )
        pixel_count, advice = self.height * self.width, "Export it in smaller parts."
        limits.check_limit(limits.MAX_PIXELS, pixel_count, "pixels", advice)
        limits.check_limit(limits.MAX_CHANNELS, self.channel_count, "channels", "Export the ones you need.")
        limits.check_limit(
            limits.MAX_VALUES, pixel_count * self.channel_count, "pixels over all channels", advice
        )

    @property
    def channel_count(self) -> int:
        return self.sizes.get("C", 1) * self.samples_per_pixel

    @property
    def plane_count(self) -> int:
        return prod(self.sizes.values())

    @property
    def field_sizes(self) -> dict[str, int]:
        return {axis: size for axis, size in self.sizes.items() if axis not in "ZC" and size > 1}

    @property
    def field_count(self) -> int:
        return prod(self.field_sizes.values())

    def get_field_index(self, field_number: int) -> dict[str, int]:
        sizes = self.field_sizes
        return dict(zip(sizes, map(int, np.unravel_index(field_number, tuple(sizes.values()))), strict=True))

    def get_acquired_slices(self, index: FrameIndex) -> dict[int, list[int]]:
        """Return the Z indices that were acquired for each channel of the field at `index`."""
        z_indices = [index["Z"]] if "Z" in index else range(self.sizes.get("Z", 1))
        slices_by_channel: dict[int, list[int]] = {}
        for channel, z in product(range(self.sizes.get("C", 1)), z_indices):
            if self.has_frame({**index, "C": channel, "Z": z}):
                slices_by_channel.setdefault(channel, []).append(z)
        return slices_by_channel


def get_square_pixel_size(width_um: float | None, height_um: float | None = None) -> float | None:
    """Return the side of a square pixel, or None if it is invalid or the pixel is not square."""
    if width_um is None or not 0 < width_um < inf:
        return None
    return width_um if not height_um or abs(height_um / width_um - 1) <= _SQUARE_PIXEL_TOLERANCE else None


def iter_fields(
    stacks: list[ImageStack], should_split_slices: Callable[[ImageStack], bool]
) -> Iterator[tuple[int, str, ImageStack]]:
    """Yield the plane number, title and series of each field in a file. A file's only field has no title.

    Single slices are numbered after all whole fields, so a plane number is independent of the load
    settings.
    """
    field_offset, slice_offset = 0, sum(stack.field_count for stack in stacks)
    for scene_number, stack in enumerate(stacks, 1):
        scene_parts = [f"scene {scene_number}"] if len(stacks) > 1 else []
        slice_count = stack.sizes.get("Z", 1)
        is_split = slice_count > 1 and should_split_slices(stack)
        for field_number, z in product(range(stack.field_count), range(slice_count if is_split else 1)):
            index = stack.get_field_index(field_number) | ({"Z": z} if is_split else {})
            if stack.get_acquired_slices(index):
                axis_parts = [f"{FIELD_AXES.get(axis, 'step')} {step + 1}" for axis, step in index.items()]
                plane = (
                    slice_offset + field_number * slice_count + z if is_split else field_offset + field_number
                )
                yield plane, ", ".join(scene_parts + axis_parts), stack
        field_offset, slice_offset = (
            field_offset + stack.field_count,
            slice_offset + stack.field_count * slice_count,
        )


def locate_field(stacks: list[ImageStack], plane: int) -> tuple[ImageStack, FrameIndex]:
    """Return the series and index of the field that `iter_fields` numbers `plane`."""
    for is_split, stack in product((False, True), stacks):
        slice_count = stack.sizes.get("Z", 1) if is_split else 1
        if plane < stack.field_count * slice_count and (slice_count > 1 or not is_split):
            return stack, stack.get_field_index(plane // slice_count) | (
                {"Z": plane % slice_count} if is_split else {}
            )
        if (plane := plane - stack.field_count * slice_count) < 0:
            break
    raise UnreadableImageError("The file has changed and no longer holds this image. Add it again.")
