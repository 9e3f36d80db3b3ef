"""Match colonies between consecutive scans of a site, correcting for stage drift."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.signal import correlate
from scipy.sparse import coo_array

from cellqc.cultures.clones.fragments import is_fragment
from cellqc.io.region import ObjectMask

# Scans are subsampled to about this many points per side. The step is capped so that small colonies are not
# missed.
TARGET_GRID_SIDE, MAX_STEP_PX = 400, 8
# The maximum stage drift, as a fraction of the image size.
MAX_SHIFT_FRACTION = 0.3
# Two scans show the same site if the later covers this fraction of the earlier colonies, corrected for
# chance. Few colonies align by chance more easily than many, so a single colony must reach the second value.
MIN_MATCH_FRACTION, MIN_SINGLE_COLONY_MATCH_FRACTION = 0.35, 0.9
# A colony descends from another if they overlap by this fraction of the smaller area. Colonies migrate, so
# the second value suffices for the later colony that overlaps an earlier one most.
MIN_OVERLAP_FRACTION, MIN_BEST_OVERLAP_FRACTION = 0.4, 0.1

ParentIndices = list[list[int]]


def find_parents(
    earlier_masks: Sequence[ObjectMask], later_masks: Sequence[ObjectMask], shape: tuple[int, int]
) -> ParentIndices | None:
    """Return, for each of `later_masks`, the indices in `earlier_masks` of the colonies that it grew from.

    Return None if the scans cannot be aligned, for example if they show different parts of the well.
    """
    step = min(math.ceil(math.sqrt(shape[0] * shape[1]) / TARGET_GRID_SIDE), MAX_STEP_PX)
    earlier_labels, later_labels = (
        _build_label_image(earlier_masks, shape, step),
        _build_label_image(later_masks, shape, step),
    )
    if not earlier_labels.any() or not later_labels.any():
        return None
    shift = _estimate_stage_shift(earlier_labels > 0, later_labels > 0)
    earlier_labels, later_labels = (
        _crop_to_overlap(earlier_labels, -shift),
        _crop_to_overlap(later_labels, shift),
    )
    counts = np.ones(earlier_labels.size, np.int32)
    overlaps = coo_array(
        (counts, (later_labels.ravel(), earlier_labels.ravel())),
        (len(later_masks) + 1, len(earlier_masks) + 1),
    )
    overlaps.sum_duplicates()
    later_areas, earlier_areas = overlaps.sum(axis=1), overlaps.sum(axis=0)
    uncovered_fraction = np.count_nonzero((earlier_labels > 0) & (later_labels == 0)) / max(
        int(np.count_nonzero(earlier_labels)), 1
    )
    min_match_fraction = MIN_MATCH_FRACTION + (
        MIN_SINGLE_COLONY_MATCH_FRACTION - MIN_MATCH_FRACTION
    ) / math.sqrt(len(earlier_masks))
    if not earlier_labels.any() or uncovered_fraction > (1 - min_match_fraction) * np.mean(later_labels == 0):
        return None
    best_overlaps = overlaps.tocsr()[1:].max(axis=0).toarray().ravel()
    parents: ParentIndices = [[] for _ in later_masks]
    for child, parent, overlap_area in zip(overlaps.row, overlaps.col, overlaps.data, strict=True):
        min_overlap_fraction = (
            MIN_BEST_OVERLAP_FRACTION if overlap_area == best_overlaps[parent] else MIN_OVERLAP_FRACTION
        )
        if (
            child
            and parent
            and overlap_area >= min_overlap_fraction * min(later_areas[child], earlier_areas[parent])
        ):
            parents[child - 1].append(int(parent) - 1)
    # A fragment can be the only parent, but growing over debris is not a merge.
    for parent_indices in (parent_indices for parent_indices in parents if len(parent_indices) > 1):
        parent_indices.sort(key=lambda index: -earlier_areas[index + 1])
        parent_indices[1:] = [
            index
            for index in parent_indices[1:]
            if not _is_debris(earlier_masks[index], earlier_masks[parent_indices[0]], shape)
        ]
    return parents


def _is_debris(object_mask: ObjectMask, largest_mask: ObjectMask, shape: tuple[int, int]) -> bool:
    return object_mask.mask.sum() < 0.1 * largest_mask.mask.sum() and is_fragment(object_mask, shape)


def _build_label_image(object_masks: Sequence[ObjectMask], shape: tuple[int, int], step: int) -> np.ndarray:
    """Return a label image sampled every `step` pixels, with masks numbered from 1 and background 0."""
    label_image = np.zeros([-(-side // step) for side in shape], np.int32)
    for label, object_mask in enumerate(object_masks, 1):
        subsampled_mask = object_mask.mask[-object_mask.top % step :: step, -object_mask.left % step :: step]
        top, left = -(-object_mask.top // step), -(-object_mask.left // step)
        label_image[top : top + subsampled_mask.shape[0], left : left + subsampled_mask.shape[1]][
            subsampled_mask
        ] = label
    return label_image


def _estimate_stage_shift(earlier_foreground: np.ndarray, later_foreground: np.ndarray) -> np.ndarray:
    """Return the (row, column) shift that places the earlier colonies deepest inside the later ones.

    Overlap alone is ambiguous, since a small colony fits anywhere inside the colony that it grew into.
    """
    inner_distance, outer_distance = (
        cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)
        for mask in (later_foreground, ~later_foreground)
    )
    # The square root keeps one large colony from dominating many small ones.
    depth = np.sqrt(np.minimum(inner_distance, max(later_foreground.shape))) - np.sqrt(
        np.minimum(outer_distance, max(later_foreground.shape))
    )
    scores = correlate(np.maximum(depth, -depth.max()), earlier_foreground.astype(np.float32), method="fft")
    max_shift = (MAX_SHIFT_FRACTION * np.array(later_foreground.shape)).astype(int)
    search_window = tuple(
        slice(side - 1 - max_offset, side + max_offset)
        for side, max_offset in zip(later_foreground.shape, max_shift, strict=True)
    )
    return np.array(np.unravel_index(scores[search_window].argmax(), 2 * max_shift + 1)) - max_shift


def _crop_to_overlap(label_image: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Crop `label_image` to its overlap with a scan that is displaced by `shift`."""
    spans = (
        slice(max(offset, 0), side + min(offset, 0))
        for offset, side in zip(shift, label_image.shape, strict=True)
    )
    return label_image[*spans]
