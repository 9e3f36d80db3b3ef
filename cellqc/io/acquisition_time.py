"""The acquisition time of a field, from its file's metadata."""

from datetime import datetime

from cellqc.core.errors import CellQCError
from cellqc.io.formats import open_stacks
from cellqc.io.loader import DEFAULT_LOAD_SETTINGS, apply_channel_layout
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.io.stack import locate_field

# Cameras whose clock was never set count from 1970, 1980 or 2000.
_MIN_VALID_YEAR = 2001


def read_acquisition_time(
    source: ImageSource, settings: LoadSettings = DEFAULT_LOAD_SETTINGS
) -> datetime | None:
    """Return the local time from the headers, or None if the file states none or cannot be read."""
    try:
        with open_stacks(source.path, settings.reader_version) as stacks:
            stack, index = locate_field(apply_channel_layout(stacks, settings), source.plane)
            if (time := stack.get_acquisition_time(index)) is None or time.year < _MIN_VALID_YEAR:
                return None
            return (time.astimezone() if time.tzinfo else time).replace(tzinfo=None, microsecond=0)
    except CellQCError:
        return None
