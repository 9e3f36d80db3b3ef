"""The steps of training that read the fields again: color shifts, and the failure rate of the input checks."""

from dataclasses import replace

import numpy as np

from cellqc.classification.anomaly_detectors import can_detect_anomalies
from cellqc.classification.dataset import Dataset
from cellqc.classification.model import Model
from cellqc.core.cache import DiskCache
from cellqc.core.parallel import map_parallel
from cellqc.core.progress import ProgressCallback
from cellqc.estimators.factory import accepts_nuisance_shifts, build_estimator
from cellqc.extraction.cached_image import CachedImage
from cellqc.extraction.color_shifts import get_color_shifts
from cellqc.features.normalization import computes_field_tokens, uses_field_tokens
from cellqc.pipeline.training_domain import is_trained_on_cultures
from cellqc.registry import Recipe
from cellqc.segmentation.semantic.pretrained import load_pretrained_segmenter

# Each field costs three more encoder passes, and a few fields already span most of the shifts.
MAX_SHIFTED_FIELD_COUNT = 6
MAX_SEGMENTED_FIELD_COUNT = 30


def add_color_shifts(
    dataset: Dataset, recipe: Recipe, cache: DiskCache, progress: ProgressCallback
) -> Dataset:
    """Return `dataset` with `nuisance_shifts` on a few large, labeled fields, spread over the classes."""
    candidates = [
        index
        for index in np.argsort(dataset.labels, kind="stable")
        if dataset.is_labeled[index]
        and (row := dataset.rows[index]).origin != "machine"
        and row.properties
        and computes_field_tokens(recipe, row.properties.shape)
    ]
    if not (candidates and accepts_nuisance_shifts(build_estimator(recipe, dataset.features.blocks))):
        return dataset

    def load_shifts(index: int) -> np.ndarray:
        with _open_row(dataset, index, cache) as cached_image:
            return get_color_shifts(cached_image, recipe)

    indices, rows = _sample_evenly(candidates, MAX_SHIFTED_FIELD_COUNT), list(dataset.rows)
    all_shifts = list(map_parallel(load_shifts, indices, "Testing the effect of color", progress))
    for index, shifts in zip(indices, all_shifts, strict=True):
        rows[index] = replace(rows[index], nuisance_shifts=shifts)
    return replace(dataset, rows=rows)


def estimate_input_failure_rate(
    model: Model, dataset: Dataset, cache: DiskCache, progress: ProgressCallback
) -> float:
    """Return the fraction of `dataset` that fails a quality check or has an uncertain segmentation.

    Segmentation is tested on a sample, and only for whole fields that training has already encoded.
    """
    passed_indices = [
        index
        for index, row in enumerate(dataset.rows)
        if not (row.properties and model.check_input_quality(row.properties))
    ]
    pass_rate = len(passed_indices) / len(dataset.rows)
    if not (uses_field_tokens(model.recipe) and can_detect_anomalies(dataset)):
        return 1 - pass_rate

    def is_uncertain(index: int) -> bool:
        with _open_row(dataset, index, cache) as cached_image:
            return cached_image.get_segmentation(load_pretrained_segmenter()).is_uncertain

    indices = _sample_evenly(passed_indices, MAX_SEGMENTED_FIELD_COUNT)
    uncertain_flags = list(map_parallel(is_uncertain, indices, "Segmenting fields", progress))
    if any(uncertain_flags) and is_trained_on_cultures(model, cache):
        pass_rate *= 1 - float(np.mean(uncertain_flags))
    return 1 - pass_rate


def _sample_evenly(indices: list[int], max_count: int) -> list[int]:
    positions = np.linspace(0, len(indices) - 1, min(len(indices), max_count)).astype(int)
    return [indices[position] for position in positions]


def _open_row(dataset: Dataset, index: int, cache: DiskCache) -> CachedImage:
    source = dataset.rows[index].source
    assert source
    return CachedImage(source, dataset.load_settings, cache)
