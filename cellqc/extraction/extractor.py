"""Cached feature extraction from sources, which every interface uses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from cellqc.core.cache import DiskCache
from cellqc.core.errors import LimitExceededError, NotAnImageError, UnreadableImageError, UnusableImageError
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.encoders.field_tokens import FieldTokens
from cellqc.extraction.cached_image import CachedImage, ImageProperties
from cellqc.extraction.mosaic_features import (
    MosaicFeatures,
    extract_mosaic_features,
    select_mosaic_descriptors,
)
from cellqc.extraction.recipes import list_required_encoders
from cellqc.extraction.specimens import find_layouts
from cellqc.extraction.token_sources import requires_encoding
from cellqc.features.matrix import FeatureMatrix
from cellqc.features.normalization import (
    compute_rescaling_settings,
    computes_field_tokens,
    get_field_encoder,
    rescale_descriptors,
)
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.registration.mosaic import MosaicLayout
from cellqc.registry import Part, Recipe
from cellqc.segmentation.dispatch import select_semantic_segmenter

READING_STAGE = "Reading images"
# A recipe without descriptors, which only checks that an image opens and gives its properties.
PROPERTIES_ONLY_RECIPE = Recipe("only-open", "", (), Part(""))


@dataclass(frozen=True, eq=False)
class ExtractedFeatures:
    """A field's feature rows: one for each object mask, or one for the whole field.

    If `features` is None, `source.reason` says why. `properties` is set whenever the image could be
    opened.
    """

    source: ImageSource
    properties: ImageProperties | None = None
    object_masks: tuple[bytes, ...] = ()
    features: FeatureMatrix | None = None
    # For anomaly detection, now or in a later model: they are cheap while the tokens are in memory.
    patches: FieldTokens | None = None


def extract_image_features(
    cached_image: CachedImage, recipe: Recipe, mosaic_features: MosaicFeatures | None = None
) -> ExtractedFeatures:
    """Extract the features of `recipe`. An unreadable or unusable image sets `source.reason` instead of
    raising.
    """
    source, properties = cached_image.source, None
    if source.problem:
        return ExtractedFeatures(source)
    try:
        properties = cached_image.get_properties()
        object_masks = cached_image.get_object_masks(recipe.regions) if recipe.regions else ()
        if recipe.regions and not object_masks:
            raise UnusableImageError("Nothing to grade was found in this field.")
        shape_and_pixel_size = properties.shape, properties.pixel_size_um
        features = cached_image.get_features(
            rescale_descriptors(recipe, *shape_and_pixel_size), object_masks, mosaic_features
        )
        needs_patches = recipe.detects_anomalies or computes_field_tokens(recipe, properties.shape)
        patches = (
            cached_image.get_patch_features(
                get_field_encoder(recipe),
                compute_rescaling_settings(recipe, *shape_and_pixel_size).get("grid"),
            )
            if needs_patches
            else None
        )
        return ExtractedFeatures(source, properties, object_masks, features, patches)
    except UnusableImageError as error:
        return ExtractedFeatures(replace(source, reason=str(error)), properties)
    except NotAnImageError as error:
        return ExtractedFeatures(replace(source, problem="skipped", reason=str(error)))
    except (UnreadableImageError, LimitExceededError) as error:
        return ExtractedFeatures(replace(source, problem="unreadable", reason=str(error)))


def iter_extracted_features(
    sources: Sequence[ImageSource],
    recipe: Recipe,
    load_settings: LoadSettings,
    cache: DiskCache,
    progress: ProgressCallback = ignore_progress,
    layouts: Sequence[MosaicLayout] | None = None,
) -> Iterator[ExtractedFeatures]:
    """Yield results in the order of `sources`, holding only a few in memory.

    `layouts`, whose members index `sources`, replace the result of `find_required_layouts`.
    """
    install_encoders(recipe, sources, progress)
    if layouts is None:
        layouts = find_required_layouts(sources, recipe, load_settings, cache, progress)
    mosaic_features = extract_mosaic_features(sources, layouts, recipe, load_settings, cache, progress)
    extract_one = partial(_open_and_extract, recipe=recipe, load_settings=load_settings, cache=cache)
    items = [(source, mosaic_features.get(index)) for index, source in enumerate(sources)]
    return map_parallel(extract_one, items, READING_STAGE, progress)


def find_required_layouts(
    sources: Sequence[ImageSource],
    recipe: Recipe,
    load_settings: LoadSettings,
    cache: DiskCache,
    progress: ProgressCallback = ignore_progress,
) -> list[MosaicLayout]:
    """Return the layouts of `sources`, or none if no descriptor of `recipe` describes mosaics."""
    return find_layouts(sources, load_settings, cache, progress) if select_mosaic_descriptors(recipe) else []


def _open_and_extract(
    item: tuple[ImageSource, MosaicFeatures | None],
    recipe: Recipe,
    load_settings: LoadSettings,
    cache: DiskCache,
) -> ExtractedFeatures:
    source, mosaic_features = item
    with CachedImage(source, load_settings, cache) as cached_image:
        return extract_image_features(cached_image, recipe, mosaic_features)


def install_encoders(
    recipe: Recipe, sources: Sequence[ImageSource], progress: ProgressCallback = ignore_progress
) -> None:
    """Install the encoders that feature extraction from `sources` will run."""
    if all(source.problem for source in sources):
        return
    # Only a semantic segmenter reads precomputed tokens.
    semantic_segmenter = select_semantic_segmenter(recipe.regions) if recipe.regions else None
    if (
        semantic_segmenter
        and semantic_segmenter.encoder
        and not requires_encoding(sources, semantic_segmenter.encoder)
    ):
        recipe = replace(recipe, regions=None)
    for encoder in list_required_encoders(recipe):
        encoder.install(progress=progress)
