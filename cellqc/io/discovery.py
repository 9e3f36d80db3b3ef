"""Discovery of the fields in files, directories and zips, from headers alone."""

import atexit
import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from cellqc.core.errors import LimitExceededError, NotAnImageError, UnreadableImageError
from cellqc.io import limits
from cellqc.io.archives import ZipExtractor, is_hidden_or_system_file
from cellqc.io.channel_pairing import resolve_channel_files
from cellqc.io.formats import SINGLE_FRAME_FORMATS, detect_format, open_stacks
from cellqc.io.loader import DEFAULT_LOAD_SETTINGS, apply_channel_layout
from cellqc.io.source import FIRST_READER_VERSION, ImageSource, LoadSettings
from cellqc.io.stack import ImageStack, iter_fields
from cellqc.io.z_projection import is_focus_series

# Zip-based document formats, whose members are not the user's images.
_DOCUMENT_SUFFIXES = frozenset(
    [
        ".xlsx",
        ".xlsm",
        ".docx",
        ".pptx",
        ".ods",
        ".odt",
        ".odp",
        ".key",
        ".numbers",
        ".pages",
        ".npz",
        ".cellqc",
        ".jar",
    ]
)
_SHARPEST_SLICE_NOTE = (
    "Only the sharpest of its {} slices was used. If they are times and not depths, choose --depth each."
)


def discover_images(
    paths: Sequence[Path],
    settings: LoadSettings = DEFAULT_LOAD_SETTINGS,
    extraction_directory: Path | None = None,
    excluded_paths: Container[str] = (),
) -> list[ImageSource]:
    """Return a source for every field in `paths`, and one with a `problem` for every other visible file.

    Names start with their directory or zip only if there are several `paths`. Zips are extracted below
    `extraction_directory`, or a temporary directory that lasts until exit. Files in `excluded_paths` are
    omitted.
    """
    input_paths = list(dict.fromkeys(Path(os.path.abspath(Path(path).expanduser())) for path in paths))  # noqa: PTH100
    visited_paths: set[Path] = set()
    sources: list[ImageSource] = []
    for path, name in zip(input_paths, _get_shortest_unique_names(input_paths), strict=True):
        name_prefix = "" if len(input_paths) == 1 else f"{name}/"
        is_directory = os.path.isdir(path)  # noqa: PTH112 (`Path.is_dir` raises where access is denied)
        for file_source in (
            _walk_directory(path, name_prefix, set()) if is_directory else [ImageSource(name, path)]
        ):
            if file_source.path not in visited_paths and str(file_source.path) not in excluded_paths:
                visited_paths.add(file_source.path)
                for source in _expand_file(
                    file_source,
                    f"{file_source.name}/" if is_directory else name_prefix,
                    settings,
                    extraction_directory,
                ):
                    # A sole directory or zip is not part of the names of its contents.
                    is_sole_container = not name_prefix and (is_directory or source.path != path)
                    base_directory = path if is_sole_container else path.parents[name.count("/")]
                    sources.append(replace(source, base_directory=base_directory.as_posix()))
            if len(visited_paths) > limits.MAX_FILES:
                raise LimitExceededError(
                    f"There are over {limits.MAX_FILES:,} files. Choose a smaller folder."
                )
    return resolve_channel_files(_deduplicate_names(sources), settings)


def iter_files(directory: Path) -> Iterator[Path]:
    """Yield the files that `discover_images` would find in `directory`, without opening them."""
    return (source.path for source in _walk_directory(directory, "", set()) if not source.problem)


def get_natural_sort_key(name: str) -> list[str | int]:
    """Return a sort key that puts image2 before image10."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _get_shortest_unique_names(paths: list[Path]) -> list[str]:
    """Return each path's last component, with as many parents as make it unique."""
    names = [path.name for path in paths]
    for length in range(2, max((len(path.parts) for path in paths), default=0)):
        counts = Counter(names)
        if len(counts) == len(names):
            break
        names = [
            "/".join(path.parts[1:][-length:]) if counts[name] > 1 else name
            for path, name in zip(paths, names, strict=True)
        ]
    return names


def _walk_directory(directory: Path, prefix: str, ancestors: set[Path]) -> Iterator[ImageSource]:
    real_path, name = Path(os.path.realpath(directory)), prefix.rstrip("/") or directory.name
    if real_path in ancestors:  # A symbolic link cycle.
        return
    if len(ancestors) > limits.MAX_DIRECTORY_DEPTH:
        reason = f"It is over {limits.MAX_DIRECTORY_DEPTH} folders deep. Give this folder directly."
        yield ImageSource(name, directory, problem="unreadable", reason=reason)
        return
    try:
        entries = sorted(
            os.scandir(directory), key=lambda entry: (get_natural_sort_key(entry.name), entry.name)
        )
    except OSError as error:
        yield ImageSource(
            name, directory, problem="unreadable", reason=f"The folder cannot be opened: {error.strerror}."
        )
        return
    for entry in entries:
        if is_hidden_or_system_file(entry.name):
            continue
        if os.path.isdir(entry):  # noqa: PTH112
            yield from _walk_directory(
                directory / entry.name, f"{prefix}{entry.name}/", ancestors | {real_path}
            )
        else:
            yield ImageSource(prefix + entry.name, directory / entry.name)


def _can_be_time_series(stack: ImageStack) -> bool:
    # One file of an OME set may hold a single slice of many.
    return stack.has_ambiguous_z_axis and stack.sizes.get("Z", 1) > 1


def _list_fields(file_source: ImageSource, settings: LoadSettings) -> list[ImageSource]:
    def should_split_slices(stack: ImageStack) -> bool:
        if (
            settings.depth == "sharpest"
            and _can_be_time_series(stack)
            and settings.reader_version != FIRST_READER_VERSION
        ):
            return not is_focus_series(stack)
        return settings.depth == "each"

    with open_stacks(file_source.path, settings.reader_version) as stacks:
        field_entries = list(iter_fields(apply_channel_layout(stacks, settings), should_split_slices))
    if not field_entries:
        raise UnreadableImageError("The file holds no planes: the acquisition may have been stopped early.")
    fields = []
    for plane, title, stack in field_entries:
        has_dropped_slices = (
            settings.depth == "sharpest" and _can_be_time_series(stack) and "slice" not in title
        )
        note = _SHARPEST_SLICE_NOTE.format(stack.sizes["Z"]) if has_dropped_slices else ""
        fields.append(
            ImageSource(
                f"{file_source.name} [{title}]" if title else file_source.name,
                file_source.path,
                plane,
                note=note,
            )
        )
    return fields


def _expand_file(
    file_source: ImageSource,
    name_prefix: str,
    settings: LoadSettings,
    extraction_directory: Path | None,
    extractor: ZipExtractor | None = None,
    nesting_depth: int = 1,
) -> list[ImageSource]:
    """Return a file's fields or, for a zip, its members' fields with names that start with `name_prefix`."""
    if file_source.problem:
        return [file_source]
    try:
        format_name = detect_format(file_source.path)
        if format_name in SINGLE_FRAME_FORMATS:
            return [file_source]
        if format_name != "ZIP" or file_source.path.suffix.lower() in _DOCUMENT_SUFFIXES:
            return _list_fields(file_source, settings)
        limits.check_limit(
            limits.MAX_ZIP_DEPTH, nesting_depth, "levels of zips in zips", "Unpack it yourself."
        )
        extractor = extractor or ZipExtractor(
            extraction_directory or _get_temporary_directory(), file_source.path.stat().st_size
        )
        members = sorted(
            extractor.extract(file_source.path), key=lambda member: get_natural_sort_key(member.name)
        )
        if not members:
            raise NotAnImageError("The zip is empty.")
    except (UnreadableImageError, LimitExceededError) as error:
        return [
            replace(
                file_source,
                problem="skipped" if isinstance(error, NotAnImageError) else "unreadable",
                reason=str(error),
            )
        ]
    prefixed_members = [replace(member, name=name_prefix + member.name) for member in members]
    return [
        source
        for member in prefixed_members
        for source in _expand_file(
            member, f"{member.name}/", settings, extraction_directory, extractor, nesting_depth + 1
        )
    ]


@cache
def _get_temporary_directory() -> Path:
    directory = tempfile.mkdtemp(prefix="cellqc-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return Path(directory)


def _deduplicate_names(sources: list[ImageSource]) -> list[ImageSource]:
    """Make the names valid Unicode, and append "(2)" where a zip contains a name twice."""
    used_names: set[str] = set()
    duplicate_counts: Counter[str] = Counter()
    unique_sources = []
    for source in sources:
        name = original_name = source.name.encode(errors="replace").decode()
        while name in used_names:
            duplicate_counts[original_name] += 1
            stem, suffix = os.path.splitext(original_name)  # noqa: PTH122
            name = f"{stem} ({duplicate_counts[original_name] + 1}){suffix}"
        used_names.add(name)
        unique_sources.append(source if name == source.name else replace(source, name=name))
    return unique_sources
