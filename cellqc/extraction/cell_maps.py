"""The coarse segmentation of a field from which specimens are measured, through the cache."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cellqc.core.cache import DiskCache
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.encoders.view import compute_token_grid
from cellqc.extraction.cached_image import CachedImage
from cellqc.features import colony_morphology
from cellqc.features.normalization import compute_rescaling_settings, get_field_encoder
from cellqc.features.specimen import create_cell_map
from cellqc.io.source import ImageSource, LoadSettings
from cellqc.registry import Recipe
from cellqc.segmentation.semantic.pretrained import load_pretrained_segmenter


def get_morphology_provenance() -> dict[str, Any]:
    """Return everything but pixels and layout that determines a specimen's morphology, as JSON data."""
    return {"version": colony_morphology.VERSION, "segmenter": load_pretrained_segmenter().provenance}


def get_cell_map(cached_image: CachedImage, recipe: Recipe) -> np.ndarray:
    """Return the cell map at the scale of `recipe`. It uses the pretrained segmenter, so a model grades
    alike in any project.
    """
    properties = cached_image.get_properties()
    row_count, column_count = compute_rescaling_settings(
        recipe, properties.shape, properties.pixel_size_um
    ).get("grid") or compute_token_grid(properties.shape, get_field_encoder(recipe).patch_size)
    stored = cached_image.get_or_compute(
        lambda: create_cell_map(
            cached_image.get_segmentation(load_pretrained_segmenter()), (row_count, column_count)
        ).tobytes(),
        "cell map",
        get_morphology_provenance(),
        [row_count, column_count],
    )
    return np.frombuffer(stored, np.uint8).reshape(row_count * colony_morphology.PIXELS_PER_PATCH, -1)


def load_cell_maps(
    sources: Sequence[ImageSource],
    recipe: Recipe,
    load_settings: LoadSettings,
    cache: DiskCache,
    progress: ProgressCallback = ignore_progress,
) -> list[np.ndarray]:
    """Return a cell map for each of `sources`, which must be readable."""
    load_cell_map = partial(_load_cell_map, recipe=recipe, load_settings=load_settings, cache=cache)
    return list(map_parallel(load_cell_map, sources, "Segmenting colonies", progress))


def _load_cell_map(
    source: ImageSource, recipe: Recipe, load_settings: LoadSettings, cache: DiskCache
) -> np.ndarray:
    with CachedImage(source, load_settings, cache) as cached_image:
        return get_cell_map(cached_image, recipe)
