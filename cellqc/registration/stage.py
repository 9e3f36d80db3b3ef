"""Neighboring tiles according to stage positions, and links for those that pixels cannot register."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial import KDTree

from cellqc.registration.candidates import Translation
from cellqc.registration.context import MAX_INTERVAL_HOURS
from cellqc.registration.types import Field, Link

# Fractions of a tile's side. A gap this small comes from a rounded pixel size, so the tiles abut.
_MAX_GAP = 0.02
# Tiles that overlap by more than this should be confirmed by their pixels.
_MIN_VERIFIABLE_OVERLAP = 0.04
# Images whose positions are this close show the same view.
_MAX_REVISIT_DISTANCE = 0.25


def find_stage_neighbors(fields: Sequence[Field]) -> Iterator[dict[tuple[int, int], Translation]]:
    """For each scan, its pairs of tiles that overlap or share a side, with the second's offset in pixels."""
    for scan, pixel_size_um in _group_scans(fields):
        size = np.array(fields[scan[0]].features.shape[::-1])
        positions = np.array([fields[index].context.stage_position_um for index in scan]) / pixel_size_um
        # Many images at one position are a time series or a stage that reports no movement.
        if len(np.unique(positions.round(), axis=0)) <= len(scan) / 2:
            continue
        neighbors = {}
        for first, second in sorted(KDTree(positions / size).query_pairs(1 + _MAX_GAP, p=np.inf)):
            offset = positions[second] - positions[first]
            if np.abs(offset / size).min() < 0.5:
                x, y = np.clip(offset, -size, size).tolist()
                neighbors[scan[first], scan[second]] = x, y
        if neighbors:
            yield neighbors


def derive_stage_links(fields: Sequence[Field], pixel_links: Sequence[Link]) -> list[Link]:
    """Links for neighboring tiles that `pixel_links` lacks, in scans whose pixels do not contradict the stage.

    The axes run rightward and downward, unless the scan's `pixel_links` show otherwise.
    """
    measured = {(link.first, link.second): link.offset for link in pixel_links if link.offset}
    links = []
    for neighbors in find_stage_neighbors(fields):
        pairs, offsets = list(neighbors), np.array(list(neighbors.values()))
        distances = np.abs(offsets / fields[pairs[0][0]].features.shape[::-1]).max(axis=1)
        is_verified = np.array([pair in measured for pair in pairs])
        is_verifiable = distances < 1 - _MIN_VERIFIABLE_OVERLAP
        # Two different images of one position mean that the scan mixes vessels or time points.
        is_ambiguous = (~is_verified & (distances < _MAX_REVISIT_DISTANCE)).any()
        if is_ambiguous or 2 * is_verified[is_verifiable].sum() < is_verifiable.sum():
            continue
        agreement = np.sum(offsets * [measured.get(pair, (0, 0)) for pair in pairs], axis=0)
        offsets *= np.where(agreement < 0, -1, 1)
        links += [
            Link(*pair, (x, y), 0, "stage")
            for pair, (x, y) in zip(pairs, offsets.tolist(), strict=True)
            if pair not in measured
        ]
    return links


def _group_scans(fields: Sequence[Field]) -> Iterator[tuple[list[int], float]]:
    """The indices of tiles that share a coordinate frame and a time, by `sort_key`, and their pixel size."""
    groups = defaultdict(list)
    for index, (features, context) in enumerate(fields):
        pixel_size_um = features.pixel_size_um or context.nominal_pixel_size_um
        if context.stage_position_um and pixel_size_um:
            groups[pixel_size_um, features.shape, context.labels, context.coordinate_frame].append(index)
    for (pixel_size_um, *_), indices in groups.items():
        hours = np.array([fields[index].context.clock_hours or 0 for index in indices])
        breaks = np.flatnonzero(np.diff(np.sort(hours)) > MAX_INTERVAL_HOURS) + 1
        for scan in np.split(np.array(indices)[np.argsort(hours)], breaks):
            yield sorted(scan.tolist(), key=lambda index: fields[index].sort_key), pixel_size_um
