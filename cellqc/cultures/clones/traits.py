"""Additional measurements for colony picking: uniformity, and distance to other colonies."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from scipy.spatial import KDTree

from cellqc.cultures.clones.fragments import is_fragment
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask
from cellqc.segmentation.classical.texture_energy import apply_gaussian_blur

TRAITS = ("fragment", "patchiness", "gap")
# Every colony is resized to this width, so that patchiness does not depend on size.
NORMALIZED_WIDTH_PX = 96


def measure_colony_traits(image: ImageData, object_masks: Sequence[ObjectMask]) -> np.ndarray:
    """Return one row of `TRAITS` for each of `object_masks`.

    "fragment" is 1 for a mask that is too small or thin to assess. "patchiness" is the coefficient of
    variation of the colony's local brightness. "gap" is the distance in pixels to the nearest colony, or
    infinity if there is none.
    """
    fragment_flags = [is_fragment(object_mask, image.shape) for object_mask in object_masks]
    patchiness = [
        _measure_patchiness(image.gray[object_mask.box], object_mask.mask) for object_mask in object_masks
    ]
    return np.column_stack(
        [fragment_flags, patchiness, _measure_gaps(object_masks, np.array(fragment_flags, bool))]
    )


def _measure_patchiness(gray: np.ndarray, mask: np.ndarray) -> float:
    scale = NORMALIZED_WIDTH_PX / math.sqrt(np.count_nonzero(mask))
    size = [max(1, round(side * scale)) for side in mask.shape[::-1]]
    gray, coverage = (
        cv2.resize(array.astype(np.float32), size, interpolation=cv2.INTER_AREA) for array in (gray, mask)
    )
    # Exclude the bright halo at the colony's edge.
    edge_distance = cv2.distanceTransform(np.pad(coverage > 0, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    interior = edge_distance >= 0.2 * edge_distance.max()
    weight = interior.astype(np.float32)
    local_means = (
        apply_gaussian_blur(gray * weight, NORMALIZED_WIDTH_PX / 16)[interior]
        / apply_gaussian_blur(weight, NORMALIZED_WIDTH_PX / 16)[interior]
    )
    return float(local_means.std() / max(local_means.mean(), 1))


def _measure_gaps(object_masks: Sequence[ObjectMask], fragment_flags: np.ndarray) -> np.ndarray:
    """Return each colony's distance to its nearest neighbor, ignoring fragments.

    Bounding box distances prune the contours that need to be compared.
    """
    gaps, colony_indices = np.full(len(object_masks), np.inf), np.flatnonzero(~fragment_flags).tolist()
    if len(colony_indices) < 2:
        return gaps
    contours = [_find_contour_points(object_masks[colony_index]) for colony_index in colony_indices]
    box_minima, box_maxima = (
        np.array([reduction(contour, axis=0) for contour in contours]) for reduction in (np.min, np.max)
    )
    for index, (colony_index, contour) in enumerate(zip(colony_indices, contours, strict=True)):
        box_distances = np.hypot(
            *np.maximum(0, np.maximum(box_minima - box_maxima[index], box_minima[index] - box_maxima)).T
        )
        box_distances[index] = np.inf
        tree = KDTree(contour)
        for other_index in np.argsort(box_distances):
            if box_distances[other_index] >= gaps[colony_index]:
                break
            gaps[colony_index] = min(gaps[colony_index], tree.query(contours[other_index])[0].min())
    return gaps


def _find_contour_points(object_mask: ObjectMask) -> np.ndarray:
    mask, offset = object_mask.mask.astype(np.uint8), (object_mask.left, object_mask.top)
    return np.concatenate(cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE, offset=offset)[0])[
        :, 0
    ]
