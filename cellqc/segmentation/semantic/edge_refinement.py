"""Refinement of the edge between cells and background, from token resolution to pixel evidence.

It works on subpixels of the token grid, each 2 × 2 pixels of the view.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit

from cellqc.segmentation.classical.texture_energy import apply_gaussian_blur
from cellqc.segmentation.semantic.perceptron import Perceptron

# Along one side of a patch.
SUBPIXELS_PER_PATCH = 7
# The patch size of the view at which the edge network was fitted, and in which colony sizes are expressed.
VIEW_PATCH_SIZE = 2 * SUBPIXELS_PER_PATCH
# A subpixel is not refined when its smoothed probability is within this margin of 0 or 1.
CERTAINTY_MARGIN = 0.03
# Features are also sampled at these offsets, in subpixels, along the edge normal.
NORMAL_OFFSETS = (-4, -2, 2, 4)


@dataclass(frozen=True, eq=False)
class EdgeFeatureMaps:
    """Image features at each subpixel. They do not depend on the classes, so they are memoized."""

    intensity: np.ndarray
    texture: np.ndarray
    auxiliary_maps: tuple[np.ndarray, ...]

    @classmethod
    def from_gray(cls, gray: np.ndarray) -> "EdgeFeatureMaps":
        intensity = _downscale_by_two(gray) / 64
        high_pass = _downscale_by_two(cv2.absdiff(gray, apply_gaussian_blur(gray, 1.5))) + 0.3
        blurred = [intensity, *(apply_gaussian_blur(intensity, sigma) for sigma in (1, 2.5, 6))]
        gradient_magnitude = cv2.magnitude(*_compute_gradient(intensity))
        bands = [finer - coarser for finer, coarser in zip(blurred, blurred[1:], strict=False)]
        energies = [
            high_pass,
            apply_gaussian_blur(high_pass, 2.5),
            gradient_magnitude + 0.01,
            apply_gaussian_blur(gradient_magnitude, 1.5) + 0.01,
        ]
        return cls(
            apply_gaussian_blur(intensity, 0.6),
            np.log(apply_gaussian_blur(high_pass, 1)),
            (*bands, *map(np.log, energies)),
        )


def refine_cell_probability(
    feature_maps: EdgeFeatureMaps, cell_probability: np.ndarray, network: Perceptron
) -> np.ndarray:
    """Return the refined probability of cells at each subpixel, given the tokens' `cell_probability`."""
    indices = find_uncertain_indices(cell_probability)
    refined = cell_probability.copy()
    refined.ravel()[indices] = expit(
        network(compute_edge_features(feature_maps, cell_probability, indices))[:, 0]
    )
    return apply_gaussian_blur(refined, 0.7)


def find_uncertain_indices(cell_probability: np.ndarray) -> np.ndarray:
    """Return the flat indices of the subpixels to refine."""
    return np.flatnonzero(np.abs(apply_gaussian_blur(cell_probability, 1.5) - 0.5) < 0.5 - CERTAINTY_MARGIN)


def compute_edge_features(
    feature_maps: EdgeFeatureMaps, cell_probability: np.ndarray, indices: np.ndarray
) -> np.ndarray:
    """Return a feature row for each subpixel at the flat `indices`."""
    return np.array(list(_iter_feature_columns(feature_maps, cell_probability, indices)), np.float32).T


def _iter_feature_columns(
    feature_maps: EdgeFeatureMaps, cell_probability: np.ndarray, indices: np.ndarray
) -> Iterator[np.ndarray]:
    smoothed_probabilities = [apply_gaussian_blur(cell_probability, sigma) for sigma in (0.8, 2, 5)]
    for plane in smoothed_probabilities:
        probability = plane.take(indices).clip(0.005, 0.995)
        yield np.log(probability / (1 - probability))
    yield from (plane.take(indices) for plane in (feature_maps.texture, *feature_maps.auxiliary_maps))
    x, y = (plane.take(indices) for plane in _compute_gradient(smoothed_probabilities[1]))
    gradient_magnitude = np.hypot(x, y) + np.float32(1e-4)
    yield gradient_magnitude
    rows, columns = np.divmod(indices.astype(np.int32), cell_probability.shape[1])
    neighbor_indices = [
        np.rint(rows + offset * y / gradient_magnitude)
        .clip(0, cell_probability.shape[0] - 1)
        .astype(np.int32)
        * cell_probability.shape[1]
        + np.rint(columns + offset * x / gradient_magnitude)
        .clip(0, cell_probability.shape[1] - 1)
        .astype(np.int32)
        for offset in NORMAL_OFFSETS
    ]
    for feature_map in (feature_maps.intensity, feature_maps.texture):
        center_values = feature_map.take(indices)
        yield from (feature_map.take(offset_indices) - center_values for offset_indices in neighbor_indices)
        # The difference from the local means of cells and of background, which adapts to each field's
        # appearance.
        yield from (
            center_values - _compute_local_mean(feature_map, class_probability**3).take(indices)
            for class_probability in (cell_probability, 1 - cell_probability)
        )


def _compute_local_mean(feature_map: np.ndarray, weight: np.ndarray) -> np.ndarray:
    weight = weight + np.float32(1e-3)
    grid_size = [side // SUBPIXELS_PER_PATCH for side in feature_map.shape[::-1]]
    weighted_sum, weight_sum = (
        apply_gaussian_blur(cv2.resize(plane, grid_size, interpolation=cv2.INTER_AREA), 2)
        for plane in (feature_map * weight, weight)
    )
    return cv2.resize(weighted_sum / weight_sum, feature_map.shape[::-1])


def _downscale_by_two(plane: np.ndarray) -> np.ndarray:
    return cv2.resize(plane, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _compute_gradient(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return cv2.Sobel(plane, -1, 1, 0, scale=1 / 8), cv2.Sobel(plane, -1, 0, 1, scale=1 / 8)
