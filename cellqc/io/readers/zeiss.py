"""Zeiss CZI. The library returns zeros for planes that were not acquired, so the file's tile list is used."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np
from pylibCZIrw.czi import CziReader, open_czi

from cellqc.io.source import FIRST_READER_VERSION
from cellqc.io.stack import FrameIndex, ImageStack, get_square_pixel_size

_DTYPES = {"Gray8": "u1", "Bgr24": "u1", "Gray16": "u2", "Bgr48": "u2"}
_AXES = "TRIHVBCZ"
# A mosaic is searched for gaps on a grid with this many cells to a tile's side.
_GRID_CELLS_PER_TILE = 16


class _Box(NamedTuple):
    x: int
    y: int
    w: int
    h: int


class _Tile(NamedTuple):
    coordinates: dict[str, int]
    box: _Box
    pixel_type: str


@contextmanager
def open_stacks(path: Path, reader_version: int) -> Iterator[list[ImageStack]]:
    # An absolute path, so that the library cannot interpret the name as a URL.
    with open_czi(str(path.absolute())) as czi:
        tiles, metadata = _list_tiles(czi), czi.raw_metadata
        axis_ranges = {}
        for axis in _AXES:
            positions = {tile.coordinates.get(axis, 0) for tile in tiles} or {0}
            if len(positions) > 1 or axis in "TCZ":
                # Field axes keep the file's numbering. Channels and slices are numbered from the first
                # present.
                axis_ranges[axis] = range(
                    min(positions) if axis in "CZ" or len(positions) == 1 else min(0, *positions),
                    max(positions) + 1,
                )
        pixel_types = {tile.coordinates.get("C", 0): tile.pixel_type for tile in tiles}
        bit_depths = _parse_channel_bit_depths(metadata, axis_ranges["C"], set(pixel_types.values()))
        tiles_by_scene = defaultdict(list)
        for tile in tiles:
            tiles_by_scene[tile.coordinates.get("S")].append(tile)
        yield [
            _build_stack(
                czi,
                metadata,
                scene,
                tiles_by_scene[scene],
                axis_ranges,
                pixel_types,
                bit_depths,
                reader_version,
            )
            for scene in sorted(tiles_by_scene, key=lambda scene: scene or 0)
        ]


def _list_tiles(czi: CziReader) -> list[_Tile]:
    tiles = []

    def append_tile(_: int, block: Any) -> bool:
        area = block.logicalRect
        box = _Box(area.x, area.y, area.w, area.h)
        tiles.append(_Tile(block.coordinate.to_dict(), box, block.pixelType.name))
        return True

    czi.enumerate_subblocks_subset(append_tile, only_layer0=True)
    return tiles


def _build_stack(
    czi: CziReader,
    metadata: str,
    scene: int | None,
    tiles: list[_Tile],
    axis_ranges: dict[str, range],
    pixel_types: dict[int, str],
    bit_depths: list[int | None],
    reader_version: int,
) -> ImageStack:
    # The last two axes are the channel and the slice, so `key[:-2]` identifies the field.
    boxes_by_plane, boxes_by_field = defaultdict(set), defaultdict(set)
    for tile in tiles:
        key = tuple(tile.coordinates.get(axis, 0) for axis in axis_ranges)
        boxes_by_plane[key].add(tile.box)
        boxes_by_field[key[:-2]].add(tile.box)
    scene_box = _compute_bounding_box(tile.box for tile in tiles)
    field_boxes = {
        field: _compute_bounding_box(boxes)
        for field, boxes in boxes_by_field.items()
        if reader_version != FIRST_READER_VERSION
    }
    layouts = {
        (frozenset(boxes), field_boxes[key[:-2]]) for key, boxes in boxes_by_plane.items() if field_boxes
    }
    # A mosaic with gaps is not one image, so each of its tiles is a field.
    splits_tiles = any(_has_gaps(*layout) for layout in layouts)
    boxes = sorted({tile.box for tile in tiles}, key=lambda box: (box.y, box.x)) if splits_tiles else []

    def get_plane_key(index: FrameIndex) -> tuple[int, ...]:
        return tuple(axis_ranges[axis][index.get(axis, 0)] for axis in axis_ranges)

    def has_frame(index: FrameIndex) -> bool:
        return get_plane_key(index) in boxes_by_plane and (
            not splits_tiles or boxes[index.get("M", 0)] in boxes_by_plane[get_plane_key(index)]
        )

    def read_frame(index: FrameIndex) -> np.ndarray:
        area = (
            boxes[index.get("M", 0)]
            if splits_tiles
            else field_boxes.get(get_plane_key(index)[:-2], scene_box)
        )
        plane = dict(zip(axis_ranges, get_plane_key(index), strict=True))
        pixel_type = pixel_types.get(plane["C"])
        return czi.read(roi=tuple(area), plane=plane, scene=scene, pixel_type=pixel_type)[..., ::-1]

    def get_acquisition_time(index: FrameIndex) -> datetime | None:
        match = re.search(r"<AcquisitionDateAndTime>([^<]+)<", metadata)
        return datetime.fromisoformat(match[1]) if match and not index.get("T") else None

    # Regular expressions, since parsing megabytes of XML would take longer than reading the pixels.
    bit_depth_match = re.search(r"<ComponentBitCount>(\d+)<", metadata)
    distance_matches = (
        re.search(rf'<Distance Id="{axis}">\s*<Value>([\d.eE+-]+)<', metadata) for axis in "XY"
    )
    largest_box, first_type = (
        max(boxes or [scene_box], key=lambda box: box.w * box.h),
        pixel_types[min(pixel_types)],
    )
    pixel_size_um = get_square_pixel_size(
        *(float(match[1]) * 1e6 if match else None for match in distance_matches)
    )

    def get_stage_position(index: FrameIndex) -> tuple[float, float] | None:
        area = (
            boxes[index.get("M", 0)]
            if splits_tiles
            else field_boxes.get(get_plane_key(index)[:-2], scene_box)
        )
        return (area.x * pixel_size_um, area.y * pixel_size_um) if pixel_size_um else None

    return ImageStack(
        ({"M": len(boxes)} if splits_tiles else {})
        | {axis: len(positions) for axis, positions in axis_ranges.items()},
        largest_box.h,
        largest_box.w,
        3 if first_type.startswith("Bgr") else 1,
        np.dtype(_DTYPES.get(first_type, "f4")),
        read_frame,
        bits=int(bit_depth_match[1]) if bit_depth_match else None,
        pixel_size_um=pixel_size_um,
        has_frame=has_frame,
        channel_bits=bit_depths,
        get_acquisition_time=get_acquisition_time,
        get_stage_position=get_stage_position,
    )


def _parse_channel_bit_depths(metadata: str, channels: range, pixel_types: set[str]) -> list[int | None]:
    """Return each channel's declared bit depth, or an empty list if all are grayscale and of one type."""
    is_uniform = len(pixel_types) == 1 and len(set(re.findall(r"<ComponentBitCount>(\d+)<", metadata))) <= 1
    if len(channels) == 1 or (is_uniform and min(pixel_types).startswith("Gray")):
        return []
    channel_elements = ElementTree.fromstring(metadata).iterfind(
        "*/Information/Image/Dimensions/Channels/Channel"
    )
    bit_depths = [int(channel.findtext("ComponentBitCount") or 0) or None for channel in channel_elements]
    return (bit_depths + [None] * len(channels))[: len(channels)]


def _compute_bounding_box(boxes: Iterable[_Box]) -> _Box:
    corners = np.array([(box.x, box.y, box.x + box.w, box.y + box.h) for box in boxes])
    (left, top), (right, bottom) = corners[:, :2].min(axis=0).tolist(), corners[:, 2:].max(axis=0).tolist()
    return _Box(left, top, right - left, bottom - top)


def _has_gaps(boxes: frozenset[_Box], area: _Box) -> bool:
    """Return whether `boxes` leave more of `area` uncovered than the thin margins that stitching does."""
    if sum(box.w * box.h for box in boxes) < area.w * area.h / 2:
        return True
    cell_size = max(1, max(min(box.w, box.h) for box in boxes) // _GRID_CELLS_PER_TILE)
    uncovered = np.ones((-(-area.h // cell_size), -(-area.w // cell_size)), np.uint8)
    for box in boxes:
        top, left = box.y - area.y, box.x - area.x
        uncovered[
            top // cell_size : -(-(top + box.h) // cell_size),
            left // cell_size : -(-(left + box.w) // cell_size),
        ] = 0
    return bool(cv2.erode(uncovered, np.ones((2, 2), np.uint8), borderValue=0).any())
