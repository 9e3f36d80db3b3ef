"""Merge the channel files of each field into one source."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from posixpath import basename, dirname

from cellqc.io.channels import (
    EACH_FILE,
    ChannelMatch,
    get_channel_numbers,
    get_channel_selectors,
    parse_channel,
    strip_guid,
)
from cellqc.io.source import ImageSource, LoadSettings

# A higher number, as in `w7` or `d7`, is a well or a day.
_MAX_AMBIGUOUS_CHANNEL_NUMBER = 4
_IMAGEXPRESS_THUMBNAIL = re.compile(r"_[A-P]\d\d(?:_s\d+)?(?:_w\d)?_thumb[^/]*$", re.IGNORECASE)


def resolve_channel_files(sources: list[ImageSource], settings: LoadSettings) -> list[ImageSource]:
    """Return `sources` in order, with each nucleus file merged into its protein file's source."""
    sources_by_name = {
        source.name: _mark_skipped(source, "This is the imager's thumbnail of another file.")
        if _IMAGEXPRESS_THUMBNAIL.search(source.name)
        else source
        for source in sources
    }
    selectors = get_channel_selectors(settings)
    image_names = [name for name, source in sources_by_name.items() if source.problem != "skipped"]
    if not selectors:
        _skip_unassigned_channels(sources_by_name, image_names)
    elif selectors != (EACH_FILE,):
        channel_numbers = get_channel_numbers(settings)
        role_by_name = (
            _assign_roles_by_number(image_names, channel_numbers)
            if channel_numbers
            else _assign_roles_by_substring(image_names, selectors)
        )
        for name, role in role_by_name.items():
            if role is None:
                sources_by_name[name] = _mark_skipped(
                    sources_by_name[name],
                    f"Its name does not show it to be channel {' or '.join(selectors)}.",
                )
        if len(selectors) == 2:
            _pair_channel_files(
                sources_by_name,
                {name: role for name, role in role_by_name.items() if role is not None},
                selectors,
            )
    return list(sources_by_name.values())


def can_have_sibling_channels(source: ImageSource, settings: LoadSettings) -> bool:
    """Return whether `source` would be skipped if other channel files of its field were added."""
    channel = None if get_channel_selectors(settings) else parse_channel(source.name)
    return channel is not None and not channel.is_transmitted


def group_channel_files(names: list[str]) -> list[dict[str, ChannelMatch]]:
    """Return the channel of each file, by name, for each field that has several channel files."""
    fields: dict[str, dict[str, ChannelMatch]] = defaultdict(dict)
    numbered_directories = set()
    for name in names:
        if channel := parse_channel(name):
            fields[_get_field_key(channel.field_name)][name] = channel
            if channel.name.isdecimal() and int(channel.name) > _MAX_AMBIGUOUS_CHANNEL_NUMBER:
                numbered_directories.add(dirname(name))

    def is_likely_channel(name: str, channel: ChannelMatch) -> bool:
        if channel.name.isdecimal() and not channel.is_unambiguous:
            first_channel_name = "0" if re.search(r"d\.\w+(?: \[[^/]*\])?$", channel.field_name) else "1"
            return channel.name == first_channel_name and dirname(name) not in numbered_directories
        return channel.is_unambiguous or channel.is_transmitted or channel.is_nuclear

    return [
        channel_by_name
        for channel_by_name in fields.values()
        if len({channel.name.casefold() for channel in channel_by_name.values()}) > 1
        and any(is_likely_channel(*file) for file in channel_by_name.items())
    ]


def _get_field_key(name: str) -> str:
    """A field's channels may differ in extension and letter case."""
    return re.sub(r"\.\w+(?= \[[^/]*\]$|$)", "", name).casefold()


def _skip_unassigned_channels(sources_by_name: dict[str, ImageSource], image_names: list[str]) -> None:
    """Skip all channel files of each field except its transmitted-light file. This applies when no channel
    is selected.
    """
    for channel_by_name in group_channel_files(image_names):
        transmitted_name = next(
            (name for name, channel in channel_by_name.items() if channel.is_transmitted), None
        )
        for name in channel_by_name:
            other_name = basename(next(file for file in channel_by_name if file != name))
            reason = (
                f"This is another channel of {transmitted_name}, which stands for the field."
                if transmitted_name
                else f"This and {other_name} look like channels of one field. Say which is the nucleus and which the "
                f"protein (--nucleus, --protein), or which one to use (--channel; '{EACH_FILE}' takes every file)."
            )
            if name != transmitted_name:
                sources_by_name[name] = _mark_skipped(sources_by_name[name], reason)


def _assign_roles_by_number(names: list[str], channel_numbers: tuple[int, ...]) -> dict[str, int | None]:
    """Return each file's role. Names without a channel number are omitted, since such files contain their
    channels.
    """
    channel_number_by_name = {
        name: int(channel.name)
        for name in names
        if (channel := parse_channel(name)) and channel.name.isdecimal()
    }
    is_zero_based = 0 in channel_number_by_name.values()
    role_by_number = {
        channel_number - is_zero_based: role for role, channel_number in enumerate(channel_numbers)
    }
    grouped_names = {
        name
        for channel_by_name in group_channel_files(list(channel_number_by_name))
        for name in channel_by_name
    }
    return {
        name: role_by_number.get(channel_number)
        for name, channel_number in channel_number_by_name.items()
        if grouped_names or len(channel_numbers) == 1
    }


def _compile_role_pattern(substrings: tuple[str, ...], names: list[str]) -> re.Pattern[str]:
    """Return a pattern that matches either substring as group "role0" or "role1". `ch1` does not match
    `ch10`.
    """
    alternatives = []
    for role, substring in sorted(enumerate(substrings), key=lambda item: -len(item[1])):
        text = substring.strip("*")
        body = re.escape(text).replace(r"\*", "[^/]*?").replace(r"\?", "[^/]")
        body = r"(?<!\d)" * text[:1].isdecimal() + body + r"(?!\d)" * text[-1:].isdecimal()
        # The match is case-sensitive only if the substring occurs as typed: `d0` is not well D0x.
        case_sensitive_pattern = re.compile(body)
        alternatives.append(
            f"(?P<role{role}>{body if any(map(case_sensitive_pattern.search, names)) else f'(?i:{body})'})"
        )
    return re.compile("|".join(alternatives))


def _assign_roles_by_substring(names: list[str], substrings: tuple[str, ...]) -> dict[str, int | None]:
    stripped_names = [strip_guid(name) for name in names]
    pattern = _compile_role_pattern(substrings, stripped_names)
    if len(substrings) == 1 and any(pattern.search(basename(name)) for name in stripped_names):
        stripped_names = [basename(name) for name in stripped_names]
    # The last match decides, since a directory or prefix may name both stains.
    matches_per_name = ([match.lastgroup for match in pattern.finditer(name)] for name in stripped_names)
    return {
        name: int(matched_roles[-1] == "role1") if matched_roles else None
        for name, matched_roles in zip(names, matches_per_name, strict=True)
    }


def _pair_channel_files(
    sources_by_name: dict[str, ImageSource], role_by_name: dict[str, int], selectors: tuple[str, ...]
) -> None:
    role_pattern = _compile_role_pattern(selectors, [strip_guid(name) for name in role_by_name])

    def strip_substrings(name: str) -> str:
        return role_pattern.sub("\0", strip_guid(name))

    def strip_channel(name: str) -> str:
        channel = parse_channel(name)
        return channel.field_name if channel else name

    key_functions: list[Callable[[str], str]] = [strip_channel]
    if not get_channel_numbers(LoadSettings(nucleus=selectors[0])):
        key_functions.insert(0, strip_substrings)
    for get_key in key_functions:
        fields: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for name, role in role_by_name.items():
            fields[_get_field_key(get_key(name))][role].append(name)
        for nucleus_names, protein_names in fields.values():
            if len(nucleus_names) == len(protein_names) == 1:
                del role_by_name[nucleus_names[0]], role_by_name[protein_names[0]]
                _merge_pair(sources_by_name, nucleus_names[0], protein_names[0])
    for name, role in role_by_name.items():
        missing_description = f"{('nucleus', 'protein')[1 - role]} file ({selectors[1 - role]})"
        sources_by_name[name] = _mark_unreadable(
            sources_by_name[name],
            f"Its {missing_description} is missing, or there are several. Each field needs one.",
        )


def _merge_pair(sources_by_name: dict[str, ImageSource], nucleus_name: str, protein_name: str) -> None:
    if sources_by_name[nucleus_name].problem or sources_by_name[protein_name].problem:
        sources_by_name[nucleus_name] = _mark_unreadable(
            sources_by_name[nucleus_name], f"Its protein file, {protein_name}, cannot be read."
        )
        sources_by_name[protein_name] = _mark_unreadable(
            sources_by_name[protein_name], f"Its nucleus file, {nucleus_name}, cannot be read."
        )
    else:
        sources_by_name[protein_name] = replace(
            sources_by_name[protein_name], nucleus_path=sources_by_name.pop(nucleus_name).path
        )


def _mark_skipped(source: ImageSource, reason: str) -> ImageSource:
    return source if source.problem else replace(source, problem="skipped", reason=reason)


def _mark_unreadable(source: ImageSource, reason: str) -> ImageSource:
    return source if source.problem else replace(source, problem="unreadable", reason=reason)
