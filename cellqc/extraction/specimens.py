"""Sources to mosaic layouts and mosaic images, with each image's registration features cached."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cellqc.core.cache import DiskCache
from cellqc.core.errors import LimitExceededError, NotAnImageError, UnreadableImageError
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.extraction.cached_image import CachedImage
from cellqc.io.image_data import ImageData
from cellqc.io.loader import load_image
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.preprocessing.overlay_removal import get_visibility_mask
from cellqc.registration.context import read_context
from cellqc.registration.features import (
    FEATURES_VERSION,
    FieldFeatures,
    compute_texture,
    extract_features,
    get_texture_shape,
)
from cellqc.registration.illumination import blend_corrected_fields
from cellqc.registration.layouts import build_layouts
from cellqc.registration.links import attach_fields, find_links
from cellqc.registration.mosaic import FieldArrays, MosaicLayout, blend_fields, compute_fill_value
from cellqc.registration.types import Field


@dataclass(frozen=True)
class StitchConstraints:
    """A person's corrections, as indices of sources."""

    # These fields lose their automatic links.
    detached: Collection[int] = ()
    # Each pair of fields is one specimen.
    attached: Collection[tuple[int, int]] = ()


NO_CONSTRAINTS = StitchConstraints()


def find_layouts(
    sources: Sequence[ImageSource],
    load_settings: LoadSettings,
    cache: DiskCache,
    progress: ProgressCallback = ignore_progress,
    constraints: StitchConstraints = NO_CONSTRAINTS,
) -> list[MosaicLayout]:
    """A layout for each specimen, whose members index `sources`. An unreadable source is in none."""
    # Only the choice of which exact copy is the repeat depends on the names.
    order = sorted(range(len(sources)), key=lambda index: sources[index].name)
    read_one = partial(read_field, load_settings=load_settings, cache=cache)
    results = map_parallel(read_one, [sources[index] for index in order], "Finding keypoints", progress)
    readable_fields = {
        index: field for index, field in zip(order, list(results), strict=True) if isinstance(field, Field)
    }
    source_indices, fields = list(readable_fields), list(readable_fields.values())
    field_indices = {source_index: index for index, source_index in enumerate(source_indices)}

    def load_field_texture(index: int) -> np.ndarray:
        return load_texture(sources[source_indices[index]], fields[index], load_settings, cache)

    links = find_links(fields, load_field_texture, progress=progress)
    links += [
        attach_fields(fields, load_field_texture, field_indices[first], field_indices[second])
        for first, second in constraints.attached
        if first in readable_fields and second in readable_fields
    ]
    detached = {field_indices[index] for index in constraints.detached if index in readable_fields}
    return [
        replace(
            layout,
            members=tuple(source_indices[member] for member in layout.members),
            repeats=frozenset(source_indices[member] for member in layout.repeats),
        )
        for layout in build_layouts(fields, links, detached)
    ]


def read_field(source: ImageSource, load_settings: LoadSettings, cache: DiskCache) -> Field | ImageSource:
    """The source's registration features and context or, if it cannot be read, the source with its `problem`."""
    if source.problem:
        return source
    try:
        with CachedImage(source, load_settings, cache) as cached_image:
            features = get_field_features(cached_image)
    except (UnreadableImageError, LimitExceededError) as error:
        problem = "skipped" if isinstance(error, NotAnImageError) else "unreadable"
        return replace(source, problem=problem, reason=str(error))  # type: ignore[arg-type]
    return Field(features, read_context(source, load_settings))


def get_field_features(cached_image: CachedImage) -> FieldFeatures:
    return FieldFeatures.from_bytes(
        cached_image.get_or_compute(
            partial(_compute_features, cached_image), "registration features", FEATURES_VERSION
        )
    )


def load_texture(
    source: ImageSource, field: Field, load_settings: LoadSettings, cache: DiskCache
) -> np.ndarray:
    with CachedImage(source, load_settings, cache) as cached_image:
        return _get_texture(cached_image, field.features.shape)


def render_mosaic(
    layout: MosaicLayout,
    sources: Sequence[ImageSource],
    load_settings: LoadSettings,
    scale: float = 1.0,
    flatten: bool = True,
) -> tuple[ImageData, np.ndarray]:
    """The mosaic at `scale` in the working range, without overlays, and its coverage mask.

    `flatten` corrects the illumination. Pixels outside the coverage hold the median, so that a
    frame's edge adds little contrast.
    """
    reference = load_image(sources[layout.distinct_members[0]], load_settings)
    channel_count = reference.pixels.shape[2]

    def load_field(member: int) -> FieldArrays:
        image = (
            reference if member == layout.distinct_members[0] else load_image(sources[member], load_settings)
        )
        has_same_channels = image.pixels.shape[2] == channel_count
        pixels = image.pixels if has_same_channels else np.dstack([image.gray] * channel_count)
        return pixels, get_visibility_mask(image, image.shape)

    pixels, coverage = (blend_corrected_fields if flatten else blend_fields)(layout, load_field, scale)
    pixels[~coverage] = compute_fill_value(pixels, coverage)
    pixel_size_um = reference.pixel_size_um and reference.pixel_size_um / scale
    return ImageData(np.clip(pixels, 0, 255, out=pixels), reference.kind, pixel_size_um), coverage


def load_visibility_mask(
    source: ImageSource, shape: tuple[int, int], load_settings: LoadSettings, cache: DiskCache
) -> np.ndarray:
    """False on the scale bars and other overlays of the source, whose size is `shape`."""
    with CachedImage(source, load_settings, cache) as cached_image:
        packed = np.frombuffer(_get_packed_mask(cached_image), np.uint8)
    return np.unpackbits(packed, count=shape[0] * shape[1]).reshape(shape).view(bool)


def _compute_features(cached_image: CachedImage) -> bytes:
    texture = _get_texture(cached_image, cached_image.image.shape)
    if texture.size:
        # The overlays have just been detected, so exporting a mosaic need not detect them again.
        _get_packed_mask(cached_image)
    return extract_features(cached_image.image, texture).to_bytes()


def _get_packed_mask(cached_image: CachedImage) -> bytes:
    return cached_image.get_or_compute(
        lambda: np.packbits(get_visibility_mask(cached_image.image, cached_image.image.shape)).tobytes(),
        "visibility",
        FEATURES_VERSION,
    )


def _get_texture(cached_image: CachedImage, shape: tuple[int, int]) -> np.ndarray:
    stored = cached_image.get_or_compute(
        lambda: compute_texture(cached_image.image).tobytes(), "registration texture", FEATURES_VERSION
    )
    return np.frombuffer(stored, np.int8).reshape(-1, max(1, get_texture_shape(shape)[1]))
