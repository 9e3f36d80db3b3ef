"""Previews that help a user identify the nuclear and protein channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from posixpath import basename

import numpy as np

from cellqc.core.errors import InvalidParameterError, UnreadableImageError
from cellqc.io.channel_pairing import group_channel_files, resolve_channel_files
from cellqc.io.formats import open_stacks
from cellqc.io.loader import apply_channel_layout, load_image
from cellqc.io.previews import create_preview
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.registry import CELL_SEGMENTER, Part
from cellqc.reports.colors import YELLOW
from cellqc.reports.overlays import draw_outlines
from cellqc.segmentation.dispatch import segment_objects

MAX_PREVIEW_CHANNELS = 8
_PREVIEW_SIDE_PX = 640


@dataclass(frozen=True, eq=False)
class ChannelPreview:
    """One channel of the first field. `selector` identifies it in `LoadSettings`, or is "" if the name
    gives none.
    """

    selector: str
    title: str
    file_name: str
    pixels: np.ndarray
    is_nuclear: bool = False


@dataclass(frozen=True, eq=False)
class PairingPreview:
    """The result of a choice of channels. `pixels` shows the first field with its segmented cells."""

    name: str
    pixels: np.ndarray
    cell_count: int
    # The number of fields that consist of two files.
    pair_count: int
    problems: list[str]


def preview_channels(sources: Sequence[ImageSource]) -> list[ChannelPreview]:
    """Preview the files named by channel, or else the channels of the first file, or else the first few
    files.
    """
    source_by_name = {source.name: source for source in sources}
    if channel_groups := group_channel_files(list(source_by_name)):
        channel_by_file = max(channel_groups, key=len)
        is_zero_based = any(channel.name == "0" for channel in channel_by_file.values())
        previews = []
        for name, channel in list(channel_by_file.items())[:MAX_PREVIEW_CHANNELS]:
            selector = str(int(channel.name) + is_zero_based) if channel.name.isdecimal() else channel.name
            title = f"Channel {selector}" if selector.isdecimal() else selector
            previews.append(
                ChannelPreview(
                    selector, title, basename(name), _render_channel(source_by_name[name]), channel.is_nuclear
                )
            )
        return previews
    first_source = sources[0]
    with open_stacks(first_source.path) as stacks:
        stack = apply_channel_layout(stacks, LoadSettings(protein="1"))[0]
    if stack.channel_count == 1:
        return [
            ChannelPreview("", "", basename(source.name), _render_channel(source)) for source in sources[:4]
        ]
    is_rgb = stack.is_color and stack.channel_count == 3
    titles = (
        ["Red", "Green", "Blue"]
        if is_rgb
        else [f"Channel {index + 1}" for index in range(stack.channel_count)]
    )
    return [
        ChannelPreview(
            str(channel_number),
            title,
            basename(first_source.name),
            _render_channel(first_source, str(channel_number)),
        )
        for channel_number, title in enumerate(titles[:MAX_PREVIEW_CHANNELS], 1)
    ]


def preview_pairing(sources: Sequence[ImageSource], nucleus: str, protein: str) -> PairingPreview:
    """Preview a choice of `nucleus` and `protein`. Raise `InvalidParameterError` if it gives no readable
    field.
    """
    load_settings = LoadSettings(nucleus=nucleus, protein=protein)
    paired_sources = resolve_channel_files(list(sources), load_settings)
    problems = [f"{source.name}: {source.reason}" for source in paired_sources if source.problem]
    first_source = next((source for source in paired_sources if not source.problem), None)
    if first_source is None:
        raise InvalidParameterError(f"No field has both of these channels. {problems[0]}")
    try:
        image = load_image(first_source, load_settings)
    except UnreadableImageError as error:
        raise InvalidParameterError(f"{first_source.name}: {error}") from error
    cell_masks, preview_pixels = (
        segment_objects(image, Part(CELL_SEGMENTER)),
        create_preview(image, _PREVIEW_SIDE_PX, enlarge=True),
    )
    overlay = draw_outlines(preview_pixels, cell_masks, YELLOW, preview_pixels.shape[1] / image.shape[1])
    return PairingPreview(
        first_source.name,
        overlay,
        len(cell_masks),
        sum(bool(source.nucleus_path) for source in paired_sources),
        problems,
    )


def _render_channel(source: ImageSource, channel: str | None = None) -> np.ndarray:
    return create_preview(load_image(source, LoadSettings(protein=channel)), _PREVIEW_SIDE_PX, enlarge=True)
