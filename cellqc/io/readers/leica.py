"""Leica LIF. Frames are located by the strides that the file states, so any axis order is supported."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from liffile import LifFile, LifImage

from cellqc.core.errors import UnreadableImageError
from cellqc.io.formats import CORRUPT_FILE_MESSAGE
from cellqc.io.stack import FrameIndex, ImageStack, get_square_pixel_size

_AXIS_BY_DIMENSION_ID = {"1": "X", "2": "Y", "3": "Z", "4": "T", "10": "M"}
_BLUE_CHANNEL_TAG = "3"


class _Axis(NamedTuple):
    size: int
    stride: int
    step_um: float | None


class _Channel(NamedTuple):
    offset: int
    dtype: np.dtype
    bits: int
    is_blue: bool


@contextmanager
def open_stacks(path: Path, reader_version: int) -> Iterator[list[ImageStack]]:
    with LifFile(path) as lif:
        images = [image for image in lif.images if isinstance(image, LifImage) and not image.is_flim]
        xy_images = [(image, axes) for image in images if {"Y", "X"} <= set(axes := _parse_axes(image))]
        if images and not xy_images:
            raise UnreadableImageError(
                "It holds only line scans or side views (XT or XZ), and no XY picture."
            )
        yield [_build_stack(path, image, axes) for image, axes in xy_images]


def _parse_axes(image: LifImage) -> dict[str, _Axis]:
    """Return the axes of size above 1, outermost first."""
    axes = {}
    for element in image.xml_element.iterfind("Data/Image/ImageDescription/Dimensions/DimensionDescription"):
        attributes = element.attrib
        if (size := int(attributes["NumberOfElements"])) > 1:
            step_um = (
                abs(float(attributes["Length"])) / (size - 1) * 1e6 if attributes["Unit"] == "m" else None
            )
            axes[_AXIS_BY_DIMENSION_ID.get(attributes["DimID"], f"D{attributes['DimID']}")] = _Axis(
                size, int(attributes["BytesInc"]), step_um
            )
    return dict(sorted(axes.items(), key=lambda item: -item[1].stride))


def _parse_channels(image: LifImage) -> list[_Channel]:
    channels = []
    for element in image.xml_element.iterfind("Data/Image/ImageDescription/Channels/ChannelDescription"):
        attributes = element.attrib
        bits = int(attributes["Resolution"])
        item_size = next(item_size for item_size in (1, 2, 4, 8) if bits <= 8 * item_size)
        dtype = np.dtype(f"<{'f' if attributes['DataType'] == '1' else 'u'}{item_size}")
        channels.append(
            _Channel(int(attributes["BytesInc"]), dtype, bits, attributes["ChannelTag"] == _BLUE_CHANNEL_TAG)
        )
    return sorted(channels, key=lambda channel: channel.offset)


def _build_stack(path: Path, image: LifImage, axes: dict[str, _Axis]) -> ImageStack:
    channels, block = _parse_channels(image), image.memory_block
    y_axis, x_axis = axes.pop("Y"), axes.pop("X")
    # A color camera's red, green and blue samples are interleaved.
    samples_per_pixel = 3 if min(y_axis.stride, x_axis.stride) == 3 * channels[0].dtype.itemsize else 1
    channels = channels[::samples_per_pixel]
    shape, strides = (y_axis.size, x_axis.size, samples_per_pixel), (y_axis.stride, x_axis.stride)

    def get_byte_range(index: FrameIndex) -> tuple[_Channel, int, int]:
        channel = channels[index.get("C", 0)]
        start = channel.offset + sum(index.get(name, 0) * axis.stride for name, axis in axes.items())
        length = sum((axis.size - 1) * axis.stride for axis in (y_axis, x_axis))
        return channel, start, length + samples_per_pixel * channel.dtype.itemsize

    def read_frame(index: FrameIndex) -> np.ndarray:
        channel, start, length = get_byte_range(index)
        if start + length > block.size or block.offset + block.size > path.stat().st_size:
            raise UnreadableImageError(CORRUPT_FILE_MESSAGE)
        buffer = np.memmap(path, np.uint8, "r", block.offset + start, length)
        pixels = np.ndarray(shape, channel.dtype, buffer, 0, (*strides, channel.dtype.itemsize))
        return (pixels[..., ::-1] if channel.is_blue else pixels).copy()

    def get_acquisition_time(index: FrameIndex) -> datetime | None:
        if (timestamps := image.timestamps) is None or not len(timestamps):
            return None
        # Timestamps are in storage order.
        return timestamps[len(timestamps) * get_byte_range(index)[1] // block.size].item().replace(tzinfo=UTC)

    stride_by_axis = {name: axis.stride for name, axis in axes.items()}
    sizes = {name: axis.size for name, axis in axes.items()}
    if len(channels) > 1:
        stride_by_axis["C"], sizes["C"] = channels[1].offset - channels[0].offset, len(channels)
    bit_depths = [channel.bits for channel in channels]
    return ImageStack(
        {name: sizes[name] for name in sorted(stride_by_axis, key=lambda name: -stride_by_axis[name])},
        *shape,
        channels[0].dtype,
        read_frame,
        bits=bit_depths[0],
        pixel_size_um=get_square_pixel_size(x_axis.step_um, y_axis.step_um),
        # An aborted acquisition declares more frames than it stored.
        has_frame=lambda index: sum(get_byte_range(index)[1:]) <= block.size,
        channel_bits=bit_depths
        if len(set(bit_depths)) > 1 or (len(bit_depths) > 1 and samples_per_pixel > 1)
        else (),
        get_acquisition_time=get_acquisition_time,
    )
