"""Cells grown from their nuclei, each divided into nucleus and outer region (Piro 2012)."""

from dataclasses import replace

import cv2
import numpy as np
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed

from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask, Region, extract_object_masks
from cellqc.segmentation.classical.fluorescence import (
    compute_distance_transform,
    downscale_image,
    fill_holes,
    subtract_background,
    upscale_labels,
)
from cellqc.segmentation.classical.nuclei import WORKING_RADIUS_PX, get_nuclear_stain, label_nuclei


def find_cells(
    image: ImageData, smallest: int = 20, ring: float = 0.6, reach: float = 3.0
) -> list[ObjectMask]:
    """Return a mask for each cell, with its nucleus as `nucleus_mask`.

    A cell follows the protein stain for up to `reach` nuclear radii beyond its nucleus. It always includes
    `ring` radii around the nucleus, so that unstained cytoplasm is measured too. With a single stain, each
    bright object is a cell, and its inner part replaces the nucleus.
    """
    nucleus_labels = label_nuclei(get_nuclear_stain(image), smallest)
    if image.kind != "pair":
        return [
            replace(cell, nucleus_mask=compute_inner_core(cell.mask))
            for cell in extract_object_masks(nucleus_labels)
        ]
    if not nucleus_labels.any():
        return []
    return extract_object_masks(_grow_cells(nucleus_labels, image.gray, ring, reach), nucleus_labels)


def compute_inner_core(mask: np.ndarray) -> np.ndarray:
    """Return the pixels of `mask` that are more than half the maximum distance from its edge."""
    distances = compute_distance_transform(np.pad(mask, 1))[1:-1, 1:-1]
    return distances > distances.max() / 2


def split_core_and_outer(region: Region) -> tuple[np.ndarray, np.ndarray]:
    """Return the core and outer masks of `region`. Without a nucleus, the core is `compute_inner_core`."""
    object_mask = region.object_mask or ObjectMask(0, 0, np.ones(region.field.shape, bool))
    core = (
        compute_inner_core(object_mask.mask) if object_mask.nucleus_mask is None else object_mask.nucleus_mask
    )
    return core, object_mask.mask & ~core


def _grow_cells(
    nucleus_labels: np.ndarray, protein: np.ndarray, ring_radii: float, max_growth_radii: float
) -> np.ndarray:
    radius = float(np.sqrt(np.median(np.bincount(nucleus_labels.ravel())[1:]) / np.pi))
    scale = min(1.0, WORKING_RADIUS_PX / radius)
    radius *= scale
    seeds = downscale_image(nucleus_labels, scale, cv2.INTER_NEAREST_EXACT)
    signal = subtract_background(
        cv2.GaussianBlur(downscale_image(protein, scale), (0, 0), max(1, radius / 8)), 30 * radius
    )
    # The square root keeps a few strongly expressing cells from dominating the threshold.
    is_stained = signal > threshold_otsu(np.sqrt(signal)) ** 2
    nucleus_distances = compute_distance_transform(seeds == 0)
    cell_mask = fill_holes(
        is_stained | (nucleus_distances <= ring_radii * radius), np.pi * (max_growth_radii * radius) ** 2
    )
    cell_labels = watershed(
        nucleus_distances, seeds, mask=cell_mask & (nucleus_distances <= max_growth_radii * radius)
    )
    return np.where(nucleus_labels > 0, nucleus_labels, upscale_labels(cell_labels, nucleus_labels.shape))
