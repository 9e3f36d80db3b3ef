"""Estimate a recipe's time and memory from a short benchmark on this computer."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import TypeVar

import numpy as np

from cellqc import registry
from cellqc.estimators.factory import build_estimator
from cellqc.estimators.fusion.sum_rule import SumRuleClassifier
from cellqc.features.matrix import Blocks, run_descriptor
from cellqc.io.image_data import ImageData
from cellqc.io.region import Region
from cellqc.registry import Part, Recipe
from cellqc.segmentation.dispatch import segment_objects

Result = TypeVar("Result")

# Texture descriptor time is proportional to area, so it is measured on a crop of this size.
TRIAL_CROP_SIDE = 256
# The row count is doubled until a fit takes this long.
MIN_TRIAL_SECONDS = 0.4
# Five cross-validation fits and one final fit.
FITS_PER_TRAINING = 6


@dataclass(frozen=True)
class RecipeCost:
    regions_per_field: int
    feature_count: int
    member_count: int
    seconds_per_field: float
    # The uncached feature extraction time for all fields.
    extraction_seconds: float
    fitting_seconds: float
    # The size of the training feature matrix, which is also stored in the model file.
    megabytes: float


def estimate_recipe_cost(recipe: Recipe, image: ImageData, field_count: int, class_count: int) -> RecipeCost:
    """Estimate the cost of training `recipe` on `field_count` fields similar to `image`."""
    regions, seconds = [Region(image)], 0.0
    if segmenter := recipe.regions:
        object_masks, seconds = _time_call(lambda: segment_objects(image, segmenter))
        regions = [
            Region(image, object_mask)
            for object_mask in sorted(object_masks, key=lambda object_mask: object_mask.mask.size)
        ] or regions
    blocks: Blocks = ()
    for descriptor in recipe.descriptors:
        descriptor_blocks, seconds_per_region = _time_descriptor(regions[len(regions) // 2], descriptor)
        blocks, seconds = blocks + descriptor_blocks, seconds + seconds_per_region * len(regions)
    row_count, feature_count = field_count * len(regions), sum(width for _, width in blocks)
    fitting_seconds = FITS_PER_TRAINING * _estimate_fit_seconds(recipe, blocks, row_count, class_count)
    return RecipeCost(
        len(regions),
        feature_count,
        len(blocks),
        seconds,
        seconds * field_count,
        fitting_seconds,
        4e-6 * row_count * feature_count,
    )


def _time_call(function: Callable[[], Result]) -> tuple[Result, float]:
    start = perf_counter()
    return function(), perf_counter() - start


def _time_descriptor(region: Region, descriptor: Part) -> tuple[Blocks, float]:
    field, object_mask, area_fraction = region.field, region.object_mask, 1.0
    if registry.get_descriptor(descriptor.name).supports_derived_images:
        field, object_mask = region.image.crop(slice(TRIAL_CROP_SIDE), slice(TRIAL_CROP_SIDE)), None
        area_fraction = field.pixels.size / region.image.pixels.size
    # The first call warms up imports and JIT compilation.
    run_descriptor(Region(field, object_mask), descriptor)
    (_, blocks), seconds = _time_call(lambda: run_descriptor(Region(field, object_mask), descriptor))
    return blocks, seconds / area_fraction


def _estimate_fit_seconds(recipe: Recipe, blocks: Blocks, row_count: int, class_count: int) -> float:
    """Time a fit on random vectors, and extrapolate quadratically to `row_count` rows."""
    member_count, width = 1, sum(width for _, width in blocks)
    if isinstance(build_estimator(recipe, blocks), SumRuleClassifier):
        member_count, width = len(blocks), width // len(blocks)
        blocks = (("member", width),)

    def time_fit(sample_count: int) -> float:
        X = np.random.default_rng(0).random((sample_count, width), np.float32)
        return _time_call(
            lambda: build_estimator(recipe, blocks).fit(X, np.arange(sample_count) % class_count)
        )[1]

    trial_row_count = 10 * class_count
    time_fit(trial_row_count)
    while (seconds := time_fit(trial_row_count)) < MIN_TRIAL_SECONDS and trial_row_count < row_count:
        trial_row_count = min(2 * trial_row_count, row_count)
    return member_count * seconds * max(row_count / trial_row_count, 1) ** 2
