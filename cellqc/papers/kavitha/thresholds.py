"""The intensity thresholds of Kavitha et al. (2017). They depend on illumination, so are not the default."""

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes
from skimage.morphology import diamond

from cellqc.core.errors import InvalidParameterError
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask, extract_object_masks
from cellqc.preprocessing.morphology import (
    apply_morphology,
    create_disk,
    label_components,
    remove_small_objects,
)

# The paper's lengths are for images of this many pixels, and are scaled to others.
PAPER_PIXEL_COUNT = 1360 * 1024
PAPER_MIN_AREA_PX = 9000


def compute_isodata_thresholds(pixels: np.ndarray) -> tuple[float, float]:
    """Return two thresholds for uint8 `pixels`, each midway between the means of its adjacent classes."""
    counts, gray_levels = np.bincount(pixels.ravel(), minlength=256), np.arange(256)
    edges = np.linspace(float(pixels.min()), float(pixels.max()), 4)
    for _ in range(100):
        classes = np.digitize(gray_levels, edges[1:3], right=True)
        sizes, sums = (np.bincount(classes, weights, 3) for weights in (counts, counts * gray_levels))
        means = np.where(sizes > 0, sums / np.maximum(sizes, 1), (edges[:-1] + edges[1:]) / 2)
        new_thresholds = (means[:-1] + means[1:]) / 2
        change, edges[1:3] = np.abs(new_thresholds - edges[1:3]).max(), new_thresholds
        if change < 0.5:
            break
    return float(edges[1]), float(edges[2])


def segment_by_thresholds(
    image: ImageData, colony: str = "above-t1", largest: bool = False
) -> list[ObjectMask]:
    """Segment the intensity range that `colony` names. If `largest`, keep only the largest object."""
    scale = np.sqrt(image.gray.size / PAPER_PIXEL_COUNT)
    median_radius, closing_radius, opening_radius, erosion_radius = (
        max(1, round(radius * scale)) for radius in (4, 2, 19, 1)
    )
    pixels = cv2.medianBlur(np.rint(image.gray).astype(np.uint8), 2 * median_radius + 1)
    lower, upper = compute_isodata_thresholds(pixels)
    candidate_masks = {
        "above-t1": pixels > lower,
        "above-t2": pixels > upper,
        "below-t1": pixels < lower,
        "outside": (pixels < lower) | (pixels > upper),
    }
    if colony not in candidate_masks:
        raise InvalidParameterError(
            f"The colony's intensities are one of {', '.join(candidate_masks)}, not {colony!r}."
        )
    mask = apply_morphology(
        apply_morphology(candidate_masks[colony], cv2.MORPH_CLOSE, create_disk(closing_radius)),
        cv2.MORPH_OPEN,
        diamond(opening_radius),
    )
    mask = binary_fill_holes(
        apply_morphology(binary_fill_holes(mask), cv2.MORPH_ERODE, create_disk(erosion_radius))
    )
    object_masks = extract_object_masks(
        label_components(remove_small_objects(mask, PAPER_MIN_AREA_PX * scale**2))[0]
    )
    return (
        sorted(object_masks, key=lambda object_mask: -object_mask.mask.sum())[:1] if largest else object_masks
    )
