"""Channel names in file names, and the channels that the load settings select."""

import re
from typing import NamedTuple

from cellqc.core.errors import InvalidParameterError
from cellqc.io.source import LoadSettings

# As the only channel selector, this treats every file as a separate field, regardless of its name.
EACH_FILE = "each"

_TRANSMITTED_REGEX = r"phase[ _-]?contrast|phase|ph|bright[ _-]?field|bf|dic|trans(?:mitted)?"
_NUCLEAR_REGEX = r"dapi|hoechst|dna|nucle(?:i|us|ar)|draq5"
_STAIN_REGEX = (
    r"e?gfp|[rycb]fp|fitc|tritc|mcherry|cy[357]|t(?:exas|x)[ _-]?red|protein|red|green|blue|orange|nir"
)
STAIN_PATTERN = re.compile(
    rf"(?<![a-z])(?:{_TRANSMITTED_REGEX}|{_NUCLEAR_REGEX}|{_STAIN_REGEX})(?![a-z0-9])", re.IGNORECASE
)
_GUID_PATTERN = re.compile(r"_?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_EXTENSION_LOOKAHEAD = r"(?=\.\w+(?: \[[^/]*\])?$)"
# (pattern, whether it can only mean a channel). The others may be days, weeks or wells.
_NUMBERED_CHANNEL_PATTERNS = [
    (re.compile(pattern), is_unambiguous)
    for pattern, is_unambiguous in [
        (r"(?i)(?<![a-z])(?:channel|ch)[ _-]?(0\d\d|\d{1,2})(?!\d)", True),
        (rf"(?<=f\d\d)d(\d){_EXTENSION_LOOKAHEAD}", True),
        (r"(?<=[A-P]\d\d)(?:_s\d{1,3})?_w(\d)", True),
        (r"_w(\d)[A-Za-z][^_./]*", True),
        (r"_w(\d)(?![\da-zA-Z])", False),
        (rf"(?<![a-z])d(\d){_EXTENSION_LOOKAHEAD}", False),
    ]
]
# Cytation numbers the channel as well as naming it.
_CYTATION_PATTERN = re.compile(r"(?<![^/])([A-P]\d\d?_-?\d+)_\d+(_\d+(?:Z\d+)?)_([^_/]+)(_\d+\.\w+)$")
# Micro-Manager 1 puts the channel's name, which may be anything, between the time and the slice.
_MICRO_MANAGER_PATTERN = re.compile(r"(?<![^/])(img_\d{9}_)([^/]+)(_\d{3}\.\w+)$")


class ChannelMatch(NamedTuple):
    # As written: "2" for `ch2`, or "DAPI".
    name: str
    # The file's name without the channel, which the other channels of its field share.
    field_name: str
    is_unambiguous: bool

    @property
    def is_transmitted(self) -> bool:
        return bool(re.fullmatch(_TRANSMITTED_REGEX, self.name, re.IGNORECASE))

    @property
    def is_nuclear(self) -> bool:
        return bool(re.fullmatch(_NUCLEAR_REGEX, self.name, re.IGNORECASE))


def strip_guid(name: str) -> str:
    """Remove the GUID that ImageXpress appends to each file name."""
    return _GUID_PATTERN.sub("", name) if "_w" in name or "_thumb" in name.lower() else name


def parse_channel(name: str) -> ChannelMatch | None:
    name = strip_guid(name)
    if (cytation_match := _CYTATION_PATTERN.search(name)) and not cytation_match[3].isdecimal():
        return ChannelMatch(cytation_match[3], _CYTATION_PATTERN.sub(r"\1\2\4", name), True)
    if micro_manager_match := _MICRO_MANAGER_PATTERN.search(name):
        return ChannelMatch(micro_manager_match[2], _MICRO_MANAGER_PATTERN.sub(r"\1\3", name), True)
    for pattern, is_unambiguous in _NUMBERED_CHANNEL_PATTERNS:
        if matches := list(pattern.finditer(name)):
            field_name = pattern.sub(lambda match: match.string[match.start() : match.start(1)], name)
            return ChannelMatch(str(int(matches[-1][1])), STAIN_PATTERN.sub("", field_name), is_unambiguous)
    if stain_names := STAIN_PATTERN.findall(name):
        return ChannelMatch(stain_names[-1], STAIN_PATTERN.sub("", name), False)
    return None


def get_channel_selectors(settings: LoadSettings) -> tuple[str, ...]:
    """Return the validated selectors: none, a single channel, or the nucleus and then the protein."""
    selectors = tuple(
        text for selector in (settings.nucleus, settings.protein) if (text := str(selector or "").strip())
    )
    if len(selectors) == 2 and selectors[0].casefold() == selectors[1].casefold():
        raise InvalidParameterError(
            "The nucleus and the protein are the same channel. Choose two different ones."
        )
    if len(selectors) == 2 and _is_channel_number(selectors[0]) != _is_channel_number(selectors[1]):
        raise InvalidParameterError("Give both channels as numbers, or both as pieces of the file name.")
    if any(_is_channel_number(selector) and int(selector) == 0 for selector in selectors):
        raise InvalidParameterError(
            "Channels are numbered from 1. For names that count from 0, give a piece such as d0."
        )
    return selectors


def get_channel_numbers(settings: LoadSettings) -> tuple[int, ...]:
    return tuple(
        int(selector) for selector in get_channel_selectors(settings) if _is_channel_number(selector)
    )


def _is_channel_number(selector: str) -> bool:
    """A number of over two digits, such as the wavelength 488, is a substring of a file name."""
    return selector.isdecimal() and len(selector) <= 2
