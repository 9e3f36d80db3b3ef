"""The distribution of a protein over the compartments of a cell, independent of exposure."""

import numpy as np

from cellqc.io.region import Region
from cellqc.segmentation.classical.cells import compute_inner_core, split_core_and_outer
from cellqc.segmentation.classical.fluorescence import compute_distance_transform

# Zones of the outer region, from the nucleus to the cell's edge.
OUTER_ZONE_COUNT = 3


def describe_compartments(region: Region) -> np.ndarray:
    """Return 19 values that are invariant to a stain's gain and offset.

    For the nucleus's center, its rim and three zones out to the cell's edge: the protein's mean, 90th
    percentile and SD, each as x / (x + the cell's mean) after background subtraction. Then the nucleus's
    fraction of the two regions' means, the correlation of the two stains, the nucleus's fraction of the
    area, and the log of its area in pixels.
    """
    core, outer = split_core_and_outer(region)
    cell = core | outer
    background_level = region.memoize_on_field("protein ground", lambda: np.percentile(region.field.gray, 5))
    protein = np.maximum(region.image.gray - background_level, 0)
    nuclear_stain = region.image.pixels[..., 0].astype(np.float32)
    cell_mean = _compute_mean(protein[cell])
    zone_statistics = np.array(
        [_summarize_intensities(protein[zone]) for zone in _create_zone_masks(core, outer)]
    ).ravel()
    core_mean = _compute_mean(protein[core])
    return np.array(
        [
            *_compute_fraction(zone_statistics, cell_mean),
            _compute_fraction(core_mean, _compute_mean(protein[outer])),
            _compute_correlation(protein[cell], nuclear_stain[cell]),
            core.sum() / cell.sum(),
            np.log1p(core.sum()),
        ]
    )


def _create_zone_masks(core: np.ndarray, outer: np.ndarray) -> list[np.ndarray]:
    center = compute_inner_core(core)
    core_distances = compute_distance_transform(~core)
    edge_distances = compute_distance_transform(np.pad(core | outer, 1))[1:-1, 1:-1]
    zone_indices = (
        OUTER_ZONE_COUNT * core_distances / np.maximum(core_distances + edge_distances, 1)
    ).astype(int)
    return [
        center,
        core & ~center,
        *(outer & (zone_indices == zone_index) for zone_index in range(OUTER_ZONE_COUNT)),
    ]


def _summarize_intensities(values: np.ndarray) -> tuple[float, float, float]:
    if not values.size:
        return 0.0, 0.0, 0.0
    rank = int(0.9 * values.size)
    return values.mean(), np.partition(values, rank)[rank], values.std()


def _compute_mean(values: np.ndarray) -> float:
    return float(values.sum()) / max(values.size, 1)


def _compute_fraction(part: np.ndarray | float, other: float) -> np.ndarray:
    return np.asarray(part) / np.maximum(part + other, 1e-6)


def _compute_correlation(first: np.ndarray, second: np.ndarray) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / max(np.linalg.norm(first) * np.linalg.norm(second), 1e-6))
