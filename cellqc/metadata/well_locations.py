"""Parse plate, well, site, channel and time from imager-generated and hand-written file names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from cellqc.io.channels import STAIN_PATTERN, parse_channel, strip_guid
from cellqc.io.formats import IMAGE_SUFFIXES
from cellqc.io.source import split_plane_suffix
from cellqc.metadata.tables import normalize_text
from cellqc.metadata.times import (
    ANY_TIME,
    ParsedTime,
    find_time,
    make_calendar_time,
    make_time_point,
    parse_time,
)


@dataclass(frozen=True)
class WellLocation:
    """Fields that a name lacks are empty or None. Sites and channels keep the numbering of the name."""

    plate: str = ""
    # Always an uppercase letter and two digits, such as "B03".
    well: str = ""
    site: int | None = None
    channel: str = ""
    time: ParsedTime | None = None
    # The imager whose pattern the name follows.
    imager: str = ""
    # The well token is ambiguous: it could also be, for example, the cell line H9 or day D3.
    is_well_guessed: bool = False
    # The imager's scan index, which restarts with every run.
    time_point: int | None = None


_WELL = r"(?P<well>[A-P]\d\d?)"
_PREFIX = r"(?:(?P<plate>.*)_)?"
_IMAGER_PATTERNS = [
    (imager, re.compile(pattern, re.IGNORECASE | re.ASCII))
    for imager, pattern in [
        ("EVOS", rf"{_PREFIX}[A-Z]+\d?_p(?P<point>\d+)(?:_z\d+)?_\d+_{_WELL}f(?P<site>\d+)(?:d\d)?"),
        ("EVOS or ArrayScan", rf"{_PREFIX}{_WELL}f(?P<site>\d\d+)(?:d\d)?"),
        ("Incucyte", rf"{_PREFIX}{_WELL}_(?P<site>\d+)_(?:\d+d|\d{{4}}y\d\dm\d\dd_)\d\dh\d\dm"),
        ("Incucyte archive", rf"{_WELL}-(?P<site>\d+)-(?P<channel>Ph|C\d|BF)"),
        ("Celigo", rf"{_PREFIX}Well_{_WELL}(?:_Xmm[\d.-]+_Ymm[\d.-]+)?_Ch\d+_-?[\d.]+um"),
        (
            "Opera",
            r"r(?P<row>\d\d)c(?P<column>\d\d)f(?P<site>\d+)(?:p\d+)?(?:-ch\d+(?:sk(?P<point>\d+))?\w*)?",
        ),
        ("ImageXpress HCS.ai", rf".*_t(?P<point>\d+)_{_WELL}_s(?P<site>\d+)_w\d+_z\d+"),
        ("ImageXpress", rf"{_PREFIX}(?P<well>[A-P]\d\d)(?=_[sw]\d)(?:_s(?P<site>\d+))?(?:_w\d)?"),
        ("Cytation", rf"{_WELL}_-?\d+_\d+_(?P<site>\d+)(?:Z\d+)?_(?P<channel>[^_\d][^_]*)_(?P<read>\d+)"),
        ("Cytation", rf"{_WELL}_(?P<site>\d+)(?:Z\d+)?_(?P<channel>[^_\d][^_]*)_\d+_(?P<point>\d+)_\d*"),
    ]
]
_CELIGO_SCAN = re.compile(r"_?Scan_(\d\d?)-(\d\d?)-(\d{4})-(\d\d?)-(\d\d)-\d\d-([AP])M", re.IGNORECASE)
_INCUCYTE_DIRECTORIES = re.compile(r"(?:^|/)(\d\d)(\d\d)/(\d\d)/(\d\d)(\d\d)/[^/]+$")
_NAMED_WELL = re.compile(r"(?<![a-z])well[ _-]?([a-p][ _-]?\d\d?)(?!\d)", re.IGNORECASE)
_BARE_WELL = re.compile(r"(?<![A-Za-z0-9])([A-P]\d\d?|(?<=-)[A-P]-\d\d|[a-h][01]\d)(?![A-Za-z0-9])")
_CAPITAL_DAY = re.compile(r"(?<![A-Za-z0-9])D(?=\d{1,3}(?![A-Za-z0-9]))")
_NAMED_PLATE = re.compile(r"(?<![a-z])plate[ _-]?(?:\d+|(?-i:[A-Z]|(?<=[ _-])[a-z])(?![a-z0-9]))", re.I)
_NAMED_SITE = re.compile(
    r"(?<![a-z])(?:(?:site|field|fov|view|pos|position|scene|tile)[ _-]?|xy|(?<![0-9])[sf])(\d{1,6})(?!\d)",
    re.IGNORECASE,
)
# Directories that sort files by type, or wells by grade or treatment.
_NON_PLATE_DIRECTORY = re.compile(
    r"images?|zstep_?\d+|raw|export(?:ed)?|tiff?s?|pngs?|jpe?gs?|desktop|downloads|documents|pictures|dcim|"
    r"(?:pos(?:itive)?|neg(?:ative)?|(?:un)?treated)(?:[ _-]?controls?)?|controls?|"
    r"(?:semi-?)?good|bad|(?:un)?healthy|(?:un)?differentiated|",
    re.IGNORECASE,
)
# Tokens other than times that distinguish the scans of a plate.
_SCAN_MARKER = re.compile(
    r"(?<![a-z])(?:(?:measurement|scan|read|visit)[ _-]?\d+|(?:mon|tues|wednes|thurs|fri|satur|sun)day)(?![a-z])",
    re.IGNORECASE,
)
_SCAN_SUBDIRECTORIES = re.compile(r"(?:/(?:timepoint|zstep)_?\d+)+$", re.IGNORECASE)
_FLASK = re.compile(
    r"(?<![a-z])(?:(?:flask|dish)[ _-]?\d*|fl\d+|t(?:25|75|150|175|225)(?!\d))", re.IGNORECASE
)
_SERIAL_NUMBER = re.compile(r"(?:[ _-]+\(?\d+\)?)+$")
_CAMERA_PREFIX = re.compile(r"img|image|dscn?|photo|snap|pic|", re.IGNORECASE)
_SEPARATORS = " _-."
_OVERLONG_NUMBER = re.compile(r"\d{19,}")


def strip_image_extension(name: str) -> str:
    """Remove the image extension from `name`. Other dots are part of the name."""
    stem, dot, suffix = name.rpartition(".")
    return stem.removesuffix(".ome") if stem and f"{dot}{suffix.lower()}" in IMAGE_SUFFIXES else name


def normalize_well_name(text: str) -> str:
    """Normalize "b3", "B-03" and "r02c03" to "B03". Return "" if `text` is no well of a 384-well plate."""
    text = re.sub(r"^WELL|[ _:-]", "", text.strip().upper())
    if match := re.fullmatch(r"R(\d\d?)C(\d\d?)", text):
        row, column = int(match[1]), int(match[2])
    elif match := re.fullmatch(r"([A-P])(\d{1,3})", text):
        row, column = ord(match[1]) - ord("A") + 1, int(match[2])
    else:
        return ""
    return f"{chr(ord('A') + row - 1)}{column:02}" if 1 <= row <= 16 and 1 <= column <= 24 else ""


def parse_location(name: str, guess_well: bool = True) -> WellLocation:
    """Parse one path. For a batch, use `parse_locations`, which also removes false wells.

    >>> location = parse_location("VID1630_C4_1_01d23h34m.tif")
    >>> location.plate, location.well, location.site, location.time.label
    ('VID1630', 'C04', 1, '1d 23:34')
    """
    file, plane = split_plane_suffix(_OVERLONG_NUMBER.sub("", name))
    directory, _, file_name = file.rpartition("/")
    stem = strip_guid(strip_image_extension(file_name))
    location = _parse_imager_name(stem, directory) or _parse_free_form_name(stem, directory, guess_well)
    channel = parse_channel(file)
    site_match = _NAMED_SITE.search(plane)
    return replace(
        location,
        site=int(site_match[1]) if site_match else location.site,
        channel=location.channel
        or (channel.name if channel and (channel.is_unambiguous or channel.name.isalpha()) else ""),
        time=find_time(plane) or location.time,
    )


def parse_locations(
    names: Sequence[str], details: Sequence[Mapping[str, str]] | None = None
) -> list[WellLocation]:
    """Parse a batch of names. `details` holds table cells for each name, which override the name."""
    locations = remove_false_wells(names, [parse_location(name) for name in names])
    return list(map(_apply_table_overrides, locations, details)) if details else locations


def remove_false_wells(names: Sequence[str], locations: list[WellLocation]) -> list[WellLocation]:
    """Reparse related `names` whose guessed wells more likely denote lines, clones, days or passages."""
    # Cell lines (H1, H9), clones (C3), days (D2) and passages (P17) use few letters; the wells of a plate use
    # more.
    if {location.well[0] for location in locations if location.is_well_guessed} <= set("CDHP"):
        # If the same plate has unambiguous wells, however, D05 is a well of the next row.
        plates_with_certain_wells = {
            location.plate
            for location in locations
            if location.well and not (location.is_well_guessed or location.imager)
        }
        locations = [
            parse_location(name, False)
            if location.is_well_guessed and location.plate not in plates_with_certain_wells
            else location
            for name, location in zip(names, locations, strict=True)
        ]
    return locations


def _apply_table_overrides(location: WellLocation, cells: Mapping[str, str]) -> WellLocation:
    well, site_match = (
        normalize_well_name(cells.get("well", "")),
        re.search(r"\d{1,9}", cells.get("site", "")),
    )
    return replace(
        location,
        plate=cells.get("plate") or location.plate,
        well=well or location.well,
        is_well_guessed=location.is_well_guessed and not well,
        site=int(site_match[0]) if site_match else location.site,
        time=parse_time(cells.get("time", "")) or location.time,
    )


def _parse_imager_name(stem: str, directory: str) -> WellLocation | None:
    for imager, pattern in _IMAGER_PATTERNS:
        if not (match := pattern.fullmatch(stem)):
            continue
        fields = {key: value for key, value in match.groupdict().items() if value}
        if not (well := normalize_well_name(fields.get("well") or f"r{fields['row']}c{fields['column']}")):
            continue
        prefix = fields.get("plate", "")
        time_point = int(fields["point"]) if "point" in fields else None
        if (
            time_point is None
            and (directory_time := _find_directory_time(directory))
            and directory_time.is_time_point
        ):
            time_point = int(directory_time.sort_key)
        time = None if time_point is None else make_time_point(time_point)
        if imager == "Incucyte":
            time = find_time(stem[match.end("site") :])
        elif scan_match := _CELIGO_SCAN.search(prefix):
            month, day, year, hour, minute = map(int, scan_match.groups()[:5])
            time = make_calendar_time(
                year, month, day, hour % 12 + 12 * (scan_match[6].upper() == "P"), minute
            )
            prefix = prefix[: scan_match.start()]
        elif archive_match := imager == "Incucyte archive" and _INCUCYTE_DIRECTORIES.search(directory):
            time = make_calendar_time(2000 + int(archive_match[1]), *map(int, archive_match.groups()[1:]))
        else:
            # Time points restart with every run, so a day or a date takes precedence.
            candidate_times = [find_time(_lowercase_day_prefixes(prefix)), *_find_directory_times(directory)]
            time = next(
                (candidate for candidate in candidate_times if candidate and not candidate.is_time_point),
                time or candidate_times[0],
            )
        plate = _infer_plate_name(prefix, directory)
        # ImageXpress uses one prefix for all plates of an experiment, and one directory per plate.
        parent_name = _strip_time_and_channel(
            _SCAN_SUBDIRECTORIES.sub("", directory).rpartition("/")[2].removesuffix(".zip")
        )
        if (
            imager == "ImageXpress"
            and re.search(r"\d", parent_name)
            and normalize_plate_name(parent_name) != normalize_plate_name(plate)
        ):
            plate = parent_name if parent_name.isdecimal() or not prefix else f"{parent_name} {plate}"
        if "read" in fields and time_point is None:
            time_point = int(fields["read"])
        site = int(fields["site"]) if "site" in fields else None
        return WellLocation(plate, well, site, fields.get("channel", ""), time, imager, time_point=time_point)
    return None


def _parse_free_form_name(stem: str, directory: str, guess_well: bool) -> WellLocation:
    path = f"{directory}/{stem}"
    plate_names = _NAMED_PLATE.findall(path)
    well_match, is_well_guessed = _NAMED_WELL.search(path), False
    if not well_match and (well_match := _find_bare_well(path, len(directory) + 1)):
        row = well_match[1][0].upper()
        is_well_guessed = row == "P" or not (plate_names or (well_match[1][-2] == "0" and row != "D"))
        if is_well_guessed and not guess_well:
            well_match, is_well_guessed = None, False
    plate = plate_names[-1] if plate_names else ""
    if well_match and not plate:
        parent_directory, _, prefix = path[: well_match.start()].rpartition("/")
        # A prefix without letters is a serial number, and one that names a channel is not a plate.
        plate = _infer_plate_name(
            prefix
            if re.search(r"[A-Za-z]", _strip_time_and_channel(prefix)) and not parse_channel(prefix)
            else "",
            parent_directory,
        )
    site_match = _NAMED_SITE.search(stem) or _NAMED_SITE.search(directory)
    # D3 is a day, unless it is the well.
    remaining_parts = (
        path[: well_match.start()] + path[well_match.end() :] if well_match else path
    ).rpartition("/")
    time = find_time(_lowercase_day_prefixes(remaining_parts[2])) or _find_directory_time(remaining_parts[0])
    well = normalize_well_name(well_match[1]) if well_match else ""
    return WellLocation(
        plate,
        well,
        int(site_match[1]) if site_match else None,
        time=time,
        is_well_guessed=is_well_guessed and bool(well),
    )


def _find_bare_well(path: str, stem_start: int) -> re.Match[str] | None:
    """Find the token most likely to be a well, in the file name or else as a whole directory name."""
    matches = [match for match in _BARE_WELL.finditer(path) if normalize_well_name(match[1])]
    stem_matches = [match for match in matches if match.start() >= stem_start]
    directory_matches = [match for match in matches if f"/{match[1]}/" in f"/{path}"]
    if len(stem_matches) > 2 and sum(match[1][-2] == "0" for match in stem_matches) != 1:
        stem_matches = []
    # Prefer a zero-padded column, then a row letter that has no other common meaning.
    return max(
        stem_matches or directory_matches,
        key=lambda match: (match[1][-2] == "0", match[1][0] not in "DHP"),
        default=None,
    )


def _strip_time_and_channel(text: str) -> str:
    """Remove the time and channel from a prefix or directory name, since they vary within one plate."""
    text_without_time = _SCAN_MARKER.sub("", ANY_TIME.sub("", _lowercase_day_prefixes(text)))
    return re.sub(r"([ _-])[ _-]+", r"\1", STAIN_PATTERN.sub("", text_without_time)).strip(_SEPARATORS)


def _lowercase_day_prefixes(text: str) -> str:
    """Rewrite "D3" as "d3". Use only on `text` that contains no well, where D3 must be a day."""
    return _CAPITAL_DAY.sub("d", text)


@lru_cache(4096)
def _infer_plate_name(prefix: str, directory: str) -> str:
    stripped_prefix, plate_directory = _strip_time_and_channel(prefix), _find_plate_directory(directory)
    if _NAMED_PLATE.search(plate_directory) and not _NAMED_PLATE.search(prefix):
        return plate_directory
    return stripped_prefix or [plate_directory, *_NAMED_PLATE.findall(directory)][-1]


@lru_cache(4096)
def find_plate_directories(directory: str) -> tuple[str, ...]:
    """Return the path components that could name a plate or experiment, without times, innermost last."""
    undated_directory = _INCUCYTE_DIRECTORIES.sub(lambda match: "/" + match[0].rpartition("/")[2], directory)
    names = (_strip_time_and_channel(name.removesuffix(".zip")) for name in undated_directory.split("/"))
    return tuple(name for name in names if not _NON_PLATE_DIRECTORY.fullmatch(name))


def _find_plate_directory(directory: str) -> str:
    return ["", *find_plate_directories(directory)][-1]


@lru_cache(4096)
def _find_directory_times(directory: str) -> tuple[ParsedTime, ...]:
    """Return the times in the components of `directory`, innermost first."""
    return tuple(filter(None, map(find_time, reversed(_lowercase_day_prefixes(directory).split("/")))))


def _find_directory_time(directory: str) -> ParsedTime | None:
    return next(iter(_find_directory_times(directory)), None)


@lru_cache(4096)
def normalize_plate_name(plate: str) -> str:
    """Return a key that is equal for "Plate 1", "plate_01" and "Plate1", but not for "1-12" and "11-2"."""
    words = re.findall(r"\d+|[^\W\d_]+|[^\w\s.,:/-]", normalize_text(plate))
    joined = " ".join(word.lstrip("0") or "0" for word in words)
    return re.sub(r"(?<!\d) | (?!\d)", "", joined)


def find_flask_name(name: str) -> str:
    """Return the flask or dish for a `name` without a well, or "" if it does not identify one vessel.

    A name identifies a vessel if it mentions a flask or dish, or has both a time and a site.
    """
    directory, _, file_name = split_plane_suffix(name)[0].rpartition("/")
    stem, location = strip_image_extension(file_name), parse_location(name, False)
    plate_directory = _find_plate_directory(directory)
    if not (
        _FLASK.search(f"{plate_directory}/{stem}")
        or location.time
        and not location.time.is_time_point
        and _NAMED_SITE.search(stem)
    ):
        return ""
    # T25 is a flask here, and not a time point.
    segments = re.split(f"({_FLASK.pattern})", _NAMED_SITE.sub("", stem), flags=re.IGNORECASE)
    segments[-1] = _SERIAL_NUMBER.sub("", ANY_TIME.sub("", segments[-1]))
    stem_name = " ".join(
        filter(
            None,
            (
                segment.strip(_SEPARATORS) if index % 2 else _strip_time_and_channel(segment)
                for index, segment in enumerate(segments)
            ),
        )
    )
    if _FLASK.search(stem) or not (_FLASK.search(plate_directory) or _CAMERA_PREFIX.fullmatch(stem_name)):
        return stem_name
    return plate_directory
