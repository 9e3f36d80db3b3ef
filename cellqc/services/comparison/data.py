"""The labeled data that a comparison runs on, for recipes with any descriptors and segmenter."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from time import thread_time
from typing import Any

import numpy as np

from cellqc import registry
from cellqc.classification.dataset import Dataset
from cellqc.core.cache import build_cache_key
from cellqc.core.errors import CellQCError
from cellqc.core.types import LabelOrigin
from cellqc.features.matrix import run_descriptor
from cellqc.io.loader import load_image
from cellqc.io.region import ObjectMask, Region
from cellqc.metrics.class_merging import ClassMerges, merge_classes
from cellqc.registry import Part, Recipe
from cellqc.services.inputs.image_dataset import ImageDataset
from cellqc.services.inputs.project_data import open_project_dataset
from cellqc.services.projects.settings import get_project_recipe
from cellqc.storage.project import Project

_SCORED_ORIGINS: tuple[LabelOrigin, ...] = ("person",)


@dataclass(frozen=True)
class ComparisonData:
    open_images: Callable[[Recipe], ImageDataset]
    # Returns a recipe with the segmenter of these data, so that it grades fields, colonies or cells.
    apply_segmenter: Callable[[Recipe], Recipe]

    @classmethod
    def from_files(cls, image_dataset: ImageDataset, segmenter_name: str | None = None) -> "ComparisonData":
        segmenter = Part(registry.get_entry("finder", segmenter_name).name) if segmenter_name else None
        return cls(
            lambda recipe: image_dataset, lambda recipe: replace(recipe, regions=segmenter or recipe.regions)
        )

    @classmethod
    def from_project(cls, project: Project) -> "ComparisonData":
        """Use only the labels that `select_scored_labels` allows a model to be scored on."""
        return cls(
            lambda recipe: open_project_dataset(project, recipe, origins=_SCORED_ORIGINS),
            lambda recipe: get_project_recipe(project, recipe),
        )


def merge_dataset_classes(dataset: Dataset, merges: ClassMerges) -> Dataset:
    labels, classes = merge_classes(dataset.labels, dataset.classes, merges)
    return replace(dataset, labels=labels, classes=classes)


def summarize_dataset(dataset: Dataset, image_dataset: ImageDataset, seed: int) -> dict[str, Any]:
    """Return the data set's entries in a run's summary. `digest` changes with any image, label or group."""
    fingerprints = [row.properties.fingerprint if row.properties else row.name for row in dataset.rows]
    feature_sums = (
        image_dataset.feature_table.features.values.sum(axis=1).tolist()
        if image_dataset.feature_table
        else None
    )
    class_counts = np.bincount(dataset.labels, minlength=len(dataset.classes)).tolist()
    return {
        "data": image_dataset.name,
        "digest": build_cache_key(
            fingerprints, feature_sums, dataset.classes, dataset.labels.tolist(), dataset.groups.tolist()
        )[:16],
        "synthetic": any(row.properties and row.properties.is_synthetic for row in dataset.rows),
        "seed": seed,
        "samples": len(dataset.rows),
        "classes": dataset.classes,
        "counts": dict(zip(dataset.classes, class_counts, strict=True)),
        "groups": len(np.unique(dataset.groups)),
        "grouping": dataset.grouping,
        "notes": dataset.notes,
    }


def measure_extraction_seconds(dataset: Dataset, recipe: Recipe, image_dataset: ImageDataset) -> float:
    """Return the CPU time to extract the features of a median-sized row.

    It is measured separately, because the data set's features may have come from the cache.
    """
    rows = sorted(dataset.rows, key=lambda row: np.prod(row.properties.shape) if row.properties else 0)
    row = rows[len(rows) // 2]
    if row.source is None or row.properties is None:
        return 0.0
    key = build_cache_key(
        "describing seconds",
        row.properties.fingerprint,
        row.object_number,
        repr((recipe.descriptors, recipe.regions)),
    )
    if (cached_seconds := image_dataset.cache.get(key)) is None:
        try:
            image = load_image(row.source, dataset.load_settings)
            durations: list[float] = []
            # A short first run may be dominated by imports and compilation, so it is repeated.
            while len(durations) < 2 and sum(durations) < 2:
                region = Region(
                    replace(image), ObjectMask.from_bytes(row.mask_bytes) if row.mask_bytes else None
                )
                start_time = thread_time()
                for descriptor in recipe.descriptors:
                    run_descriptor(region, descriptor)
                durations.append(thread_time() - start_time)
        except CellQCError:
            return 0.0
        image_dataset.cache.put(key, cached_seconds := str(min(durations)).encode())
    return float(cached_seconds)
