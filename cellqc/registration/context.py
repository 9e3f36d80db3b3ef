"""What an image's name and header say about where and when it was acquired."""

import re
from dataclasses import dataclass

from cellqc.io.acquisition_time import read_acquisition_time
from cellqc.io.source import ImageSource, LoadSettings, split_plane_suffix
from cellqc.io.stage_position import read_stage_position
from cellqc.metadata.times import to_epoch_hours
from cellqc.metadata.well_locations import normalize_plate_name, parse_location

# Fields of one colony are acquired minutes apart.
MAX_INTERVAL_HOURS = 1
_CELIGO_POSITION = re.compile(r"_Xmm(-?\d+(?:\.\d+)?)_Ymm(-?\d+(?:\.\d+)?)_Ch\d+_(\d+(?:\.\d+)?)um", re.I)


@dataclass(frozen=True)
class AcquisitionContext:
    """Any value may be unknown, and an unknown value forbids no join."""

    # Pairs such as ("well", "B03") and ("time", "day 2"). A mosaic has at most one value for each key.
    labels: frozenset[tuple[str, str]] = frozenset()
    clock_hours: float | None = None
    # Stage positions are comparable only between images that share this, and their labels.
    coordinate_frame: tuple[str, ...] = ()
    stage_position_um: tuple[float, float] | None = None
    # The size that the name states, for a file that states none.
    nominal_pixel_size_um: float | None = None


def read_context(source: ImageSource, loading: LoadSettings) -> AcquisitionContext:
    """Reads the name and the header, and no pixels."""
    location = parse_location(source.name)
    file_name, plane_title = split_plane_suffix(source.name)
    # A bare token such as "f01" or "H9" is as likely a field number or a cell line.
    is_well_certain = location.imager or location.well in file_name or "well" in file_name.lower()
    labels = {"well": location.well if is_well_certain and not location.is_well_guessed else ""}
    labels["channel"] = location.channel
    clock_hours = to_epoch_hours(moment) if (moment := read_acquisition_time(source, loading)) else None
    if (time := location.time) and time.timestamp and ":" in time.label and not location.imager:
        clock_hours = time.sort_key
    elif time:
        labels["time"] = time.label
    position, pixel_size_um = read_stage_position(source, loading), None
    if match := _CELIGO_POSITION.search(file_name):
        position, pixel_size_um = (1000 * float(match[1]), 1000 * float(match[2])), float(match[3])
    # An imager's names identify the vessel. Otherwise, another directory may hold another dish.
    directory = "" if location.imager else file_name.rpartition("/")[0]
    return AcquisitionContext(
        frozenset((key, value) for key, value in labels.items() if value),
        clock_hours,
        (normalize_plate_name(location.plate), file_name if plane_title else directory),
        position,
        pixel_size_um,
    )


def have_conflict(labels: frozenset[tuple[str, str]]) -> bool:
    """Whether `labels` gives some key two values."""
    return len(dict(labels)) < len(labels)


def are_compatible(first: AcquisitionContext, second: AcquisitionContext) -> bool:
    """Whether nothing says that the two images are of different wells, channels or time points."""
    interval_hours = (
        abs(first.clock_hours - second.clock_hours) if first.clock_hours and second.clock_hours else 0
    )
    return interval_hours <= MAX_INTERVAL_HOURS and not have_conflict(first.labels | second.labels)
