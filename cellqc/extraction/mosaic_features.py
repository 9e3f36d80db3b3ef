"""Features of a whole mosaic, for descriptors that declare `describes_mosaic`. All its fields share them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache as memoize
from functools import partial

import numpy as np

from cellqc import registry
from cellqc.core.cache import DiskCache
from cellqc.core.errors import LimitExceededError, UnreadableImageError, UnusableImageError
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.extraction.cached_image import CachedImage
from cellqc.extraction.provenance import build_provenance
from cellqc.extraction.specimens import render_mosaic
from cellqc.features.matrix import FeatureMatrix, describe_regions
from cellqc.features.specimen import MAX_FIELD_COUNT, MIN_LARGEST_REGION_FRACTION
from cellqc.io.region import ObjectMask, Region, extract_object_masks
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.preprocessing.morphology import label_components
from cellqc.registration.mosaic import FieldArrays, MosaicLayout, blend_fields
from cellqc.registry import Part, Recipe

# One row of features for each descriptor, by its index in the recipe.
MosaicFeatures = Mapping[int, FeatureMatrix]


def select_mosaic_descriptors(recipe: Recipe) -> dict[int, Part]:
    """Return them by index. A recipe that grades the objects of a field has none."""
    return {
        index: descriptor
        for index, descriptor in enumerate(recipe.descriptors)
        if not recipe.regions and registry.get_descriptor(descriptor.name).describes_mosaic
    }


def extract_mosaic_features(
    sources: Sequence[ImageSource],
    layouts: Sequence[MosaicLayout],
    recipe: Recipe,
    load_settings: LoadSettings,
    cache: DiskCache,
    progress: ProgressCallback = ignore_progress,
) -> dict[int, MosaicFeatures]:
    """Return the features of each mosaic, by the index in `sources` of each of its members.

    A mosaic is omitted if it does not show one colony or is too large. Its fields are then described separately.
    """
    if not (descriptors := select_mosaic_descriptors(recipe)):
        return {}
    mosaics = [layout for layout in layouts if 1 < len(layout.distinct_members) <= MAX_FIELD_COUNT]
    features_by_member: dict[int, MosaicFeatures] = {}
    # One at a time, because a mosaic is rendered at full resolution.
    for done_count, layout in enumerate(mosaics, 1):
        with suppress(UnusableImageError, UnreadableImageError, LimitExceededError):
            features = _describe_mosaic(layout, sources, descriptors, load_settings, cache)
            features_by_member |= dict.fromkeys(layout.members, features)
        progress("Describing whole colonies", done_count, len(mosaics))
    return features_by_member


def select_colony(layout: MosaicLayout, object_masks: Mapping[int, Sequence[ObjectMask]]) -> ObjectMask:
    """Blend the fields' `object_masks`, and return the largest region in the mosaic's coordinates.

    Raises `UnusableImageError` unless that region holds `MIN_LARGEST_REGION_FRACTION` of the masks' area.
    """

    def load_field(member: int) -> FieldArrays:
        foreground = np.zeros(layout.field_shapes[layout.members.index(member)], bool)
        for object_mask in object_masks[member]:
            foreground[object_mask.box] |= object_mask.mask
        # A field on which the segmenter failed must not erase what its neighbors found in the overlap.
        return foreground, None if object_masks[member] else foreground

    labels, stats = label_components(blend_fields(layout, load_field)[0] > 0.5)
    areas = stats[1:, 4]
    # Only a person joins fields that do not overlap.
    if not len(areas) or (layout.is_registered and areas.max() < MIN_LARGEST_REGION_FRACTION * areas.sum()):
        raise UnusableImageError("The mosaic does not show one colony.")
    return extract_object_masks((labels == areas.argmax() + 1).view(np.uint8))[0]


def _describe_mosaic(
    layout: MosaicLayout,
    sources: Sequence[ImageSource],
    descriptors: Mapping[int, Part],
    load_settings: LoadSettings,
    cache: DiskCache,
) -> MosaicFeatures:
    members = layout.distinct_members
    member_sources = [sources[member] for member in members]
    render_image = memoize(lambda: render_mosaic(layout, sources, load_settings)[0])

    @memoize
    def create_region(segmenter_name: str | None) -> Region:
        colony = None
        if segmenter_name:
            segment_field = partial(
                _load_object_masks, segmenter=Part(segmenter_name), load_settings=load_settings, cache=cache
            )
            object_masks = map_parallel(segment_field, member_sources)
            colony = select_colony(layout, dict(zip(members, object_masks, strict=True)))
        return Region(render_image(), colony)

    def compute_features(descriptor: Part) -> bytes:
        settings = registry.get_descriptor(descriptor.name).settings | descriptor.settings
        return describe_regions([create_region(settings.get("finder"))], descriptor).to_bytes()

    def get_fingerprint(source: ImageSource) -> str:
        with CachedImage(source, load_settings, cache) as cached_image:
            return cached_image.get_properties().fingerprint

    layout_key = (
        list(map(get_fingerprint, member_sources)),
        [layout.offsets[layout.members.index(member)] for member in members],
    )
    first_field = CachedImage(member_sources[0], load_settings, cache)
    return {
        index: FeatureMatrix.from_bytes(
            first_field.get_or_compute(
                partial(compute_features, descriptor),
                "mosaic features",
                layout_key,
                layout.shape,
                build_provenance(load_settings, None, [descriptor]),
            )
        )
        for index, descriptor in descriptors.items()
    }


def _load_object_masks(
    source: ImageSource, segmenter: Part, load_settings: LoadSettings, cache: DiskCache
) -> list[ObjectMask]:
    with CachedImage(source, load_settings, cache) as cached_image:
        return list(map(ObjectMask.from_bytes, cached_image.get_object_masks(segmenter)))
