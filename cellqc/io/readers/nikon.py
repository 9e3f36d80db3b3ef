"""Nikon ND2."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from nd2 import ND2File

from cellqc.io.stack import FrameIndex, ImageStack, get_square_pixel_size

_JULIAN_DAY_OF_1970 = 2440587.5


@contextmanager
def open_stacks(path: Path, reader_version: int) -> Iterator[list[ImageStack]]:
    with ND2File(path) as nd2:
        sizes = {"R" if axis == "P" else axis: size for axis, size in nd2.sizes.items() if axis not in "YXS"}
        loop_sizes = {axis: size for axis, size in sizes.items() if axis != "C"}
        height, width, samples_per_pixel = nd2.sizes.get("Y", 1), nd2.sizes.get("X", 1), nd2.sizes.get("S", 1)

        def get_frame_number(index: FrameIndex) -> int:
            return int(
                np.ravel_multi_index([index.get(axis, 0) for axis in loop_sizes], tuple(loop_sizes.values()))
            )

        def read_frame(index: FrameIndex) -> np.ndarray:
            channels = nd2.read_frame(get_frame_number(index)).reshape(-1, height, width, samples_per_pixel)
            # A copy, since the frame is a view of the open file. Color is stored as BGR.
            return channels[index.get("C", 0), ..., ::-1].copy()

        def get_acquisition_time(index: FrameIndex) -> datetime:
            metadata: Any = nd2.frame_metadata(get_frame_number(index))
            julian_day = metadata.channels[0].time.absoluteJulianDayNumber
            return datetime.fromtimestamp(0, UTC) + timedelta(julian_day - _JULIAN_DAY_OF_1970)

        def get_stage_position(index: FrameIndex) -> tuple[float, float]:
            metadata: Any = nd2.frame_metadata(get_frame_number(index))
            position = metadata.channels[0].position.stagePositionUm
            return position.x, position.y

        is_calibrated = nd2.metadata.channels and nd2.metadata.channels[0].volume.axesCalibrated[0]
        bits, channel_count = nd2.attributes.bitsPerComponentSignificant, nd2.sizes.get("C", 1)
        yield [
            ImageStack(
                sizes,
                height,
                width,
                samples_per_pixel,
                nd2.dtype,
                read_frame,
                bits=bits,
                pixel_size_um=get_square_pixel_size(*nd2.voxel_size()[:2]) if is_calibrated else None,
                # The library returns zeros for the missing frames of an aborted acquisition.
                has_frame=lambda index: get_frame_number(index) < nd2.attributes.sequenceCount,
                channel_bits=[bits] * channel_count if channel_count > 1 and samples_per_pixel > 1 else (),
                get_acquisition_time=get_acquisition_time,
                get_stage_position=get_stage_position,
            )
        ]
