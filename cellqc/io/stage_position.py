"""The stage position of a field, from its file's metadata."""

from math import isfinite

from cellqc.core.errors import CellQCError
from cellqc.io.formats import open_stacks
from cellqc.io.loader import apply_channel_layout
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.io.stack import locate_field


def read_stage_position(source: ImageSource, settings: LoadSettings) -> tuple[float, float] | None:
    """The (x, y) in micrometers, from the header. None if the file states none, or cannot be read."""
    try:
        with open_stacks(source.path, settings.reader_version) as stacks:
            stack, index = locate_field(apply_channel_layout(stacks, settings), source.plane)
            position = stack.get_stage_position(index)
    except CellQCError:
        return None
    return position if position and all(map(isfinite, position)) else None
