"""The specimens among a data set's images."""

from collections.abc import Callable, Sequence

from cellqc.classification.dataset import Dataset, DatasetRow
from cellqc.classification.specimen_dataset import (
    MIN_MOSAIC_COUNT,
    SpecimenDataset,
    build_specimen_dataset,
    group_by_mosaic,
)
from cellqc.classification.specimen_model import get_texture_kernel
from cellqc.core.cache import DiskCache
from cellqc.core.progress import ProgressCallback, ignore_progress
from cellqc.extraction.cell_maps import load_cell_maps
from cellqc.extraction.specimens import find_layouts
from cellqc.features.normalization import computes_field_tokens
from cellqc.registration.mosaic import MosaicLayout
from cellqc.registry import Recipe

# Returns the mosaic layouts of a data set's rows. Each row is a member of exactly one.
LayoutProvider = Callable[[Sequence[DatasetRow]], list[MosaicLayout]]


def find_specimens(
    dataset: Dataset,
    recipe: Recipe,
    cache: DiskCache,
    progress: ProgressCallback = ignore_progress,
    get_layouts: LayoutProvider | None = None,
) -> tuple[Dataset, SpecimenDataset | None]:
    """Return the data set with whole mosaics in its groups, and its specimens if `recipe` should grade those.

    Membership comes from the pixels, unless `get_layouts` supplies it.
    """
    sources = [row.source for row in dataset.rows if row.source]
    large_field_count = sum(
        computes_field_tokens(recipe, row.properties.shape) for row in dataset.rows if row.properties
    )
    if 2 * large_field_count <= len(dataset.rows) or not get_texture_kernel(recipe, dataset.features.blocks):
        return dataset, None
    layouts = (
        get_layouts(dataset.rows)
        if get_layouts
        else find_layouts(sources, dataset.load_settings, cache, progress)
    )
    dataset = group_by_mosaic(dataset, layouts)
    if sum(len(layout.distinct_members) > 1 for layout in layouts) < MIN_MOSAIC_COUNT:
        return dataset, None
    row_indices = [
        row for layout in layouts if dataset.is_labeled[list(layout.members)].any() for row in layout.members
    ]
    cell_maps = load_cell_maps(
        [sources[row] for row in row_indices], recipe, dataset.load_settings, cache, progress
    )
    return dataset, build_specimen_dataset(dataset, layouts, dict(zip(row_indices, cell_maps, strict=True)))
