"""Watershed splitting of colonies that have merged."""

import cv2
import numpy as np

from cellqc.preprocessing.morphology import fill_small_holes, label_components

# A neck is cut when it is narrower than this fraction of the lobes on both sides.
MAX_NECK_RATIO = 0.68
# A component that covers this fraction of the field is a confluent sheet, and is not split.
MIN_SHEET_FRACTION = 0.6


def split_at_necks(mask: np.ndarray, min_radius: float) -> np.ndarray:
    """Return a label image, ordered from the top, with some labels unused. No lobe is under `min_radius`."""
    component_labels, stats = label_components(mask)
    labels, label_offset = np.zeros_like(component_labels), 0
    for label, (left, top, width, height, area) in enumerate(stats[1:], 1):
        # The margin is background, except at the image border, beyond which the colony continues.
        box = np.s_[max(0, top - 2) : top + height + 2, max(0, left - 2) : left + width + 2]
        component_mask = component_labels[box] == label
        is_splittable = 2 * np.pi * min_radius**2 < area < MIN_SHEET_FRACTION * mask.size
        lobe_labels = (
            _label_lobes(component_mask, min_radius) if is_splittable else component_mask.astype(np.int32)
        )
        labels[box][component_mask] = lobe_labels[component_mask] + label_offset
        label_offset += lobe_labels.max()
    return labels


def _label_lobes(component_mask: np.ndarray, min_radius: float) -> np.ndarray:
    filled_mask = fill_small_holes(component_mask, 0.002 * component_mask.sum()) | component_mask
    # Half resolution is enough for a cut, and four times as fast.
    distances = cv2.distanceTransform(filled_mask.astype(np.uint8), cv2.DIST_L2, 5)[::2, ::2]
    seeds, seed_count = np.zeros(distances.shape, np.int32), 0
    level = min(float(distances.max()), max(component_mask.shape))
    while level >= min_radius:
        label_count, level_labels = cv2.connectedComponents(
            (distances > MAX_NECK_RATIO * level).view(np.uint8)
        )
        is_deep, has_seed = (
            np.bincount(level_labels[selection], minlength=label_count) > 0
            for selection in (distances >= level, seeds > 0)
        )
        for label in np.flatnonzero(is_deep & ~has_seed):
            seed_count += 1
            seeds[level_labels == label] = seed_count
        level /= 1.12
    if seed_count < 2:
        return component_mask.astype(np.int32)
    # scikit-image is slow to import, and most pages and commands split nothing.
    from skimage.segmentation import watershed

    basins = watershed(-distances, seeds, mask=distances > 0, connectivity=2).astype(np.uint16)
    basins = np.where(basins > 0, basins, cv2.dilate(basins, np.ones((5, 5), np.uint8)))
    return (
        basins.repeat(2, axis=0)
        .repeat(2, axis=1)[: component_mask.shape[0], : component_mask.shape[1]]
        .astype(np.int32)
    )
