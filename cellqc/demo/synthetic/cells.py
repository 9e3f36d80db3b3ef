"""Synthetic two-channel fluorescence fields: a nuclear stain, and a protein in a known part of each cell."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cellqc.demo.synthetic import optics
from cellqc.demo.synthetic.optics import Shape

# The relative weights of the membrane, reticulum and diffuse patterns for each protein location.
PATTERN_WEIGHTS = {
    "membrane": (7.0, 1.2, 1.8),
    "endoplasmic reticulum": (0.8, 7.0, 2.2),
    "diffuse": (1.0, 1.5, 7.5),
}
LOCATIONS = tuple(PATTERN_WEIGHTS)
CELL_SPACING_PX = 84


@dataclass(frozen=True, eq=False)
class SyntheticCells:
    """Both stains are uint8. The label images number the cells from 1, in the order of `locations`."""

    nuclear_stain: np.ndarray
    protein_stain: np.ndarray
    cell_labels: np.ndarray
    nucleus_labels: np.ndarray
    locations: tuple[str, ...]


def generate_cell_field(locations: Sequence[str], seed: int, shape: Shape = (336, 420)) -> SyntheticCells:
    """Generate a field in which each cell has a random one of `locations`. Some cells touch."""
    rng = np.random.default_rng([seed, *(LOCATIONS.index(name) for name in locations)])
    cell_labels, nucleus_labels = _generate_label_images(rng, shape)
    cell_locations = tuple(locations[index] for index in rng.integers(len(locations), size=cell_labels.max()))
    mixtures = np.array(
        [(0, 0, 0), *(rng.dirichlet(1.6 * np.array(PATTERN_WEIGHTS[name])) for name in cell_locations)]
    )
    expression, chromatin = rng.lognormal(0, (0.3, 0.15), (len(mixtures), 2)).T
    protein_stain = (mixtures[cell_labels] * _render_protein_patterns(rng, cell_labels, nucleus_labels)).sum(
        axis=2
    ) * expression[cell_labels]
    nuclear_stain = (
        (nucleus_labels > 0)
        * chromatin[nucleus_labels]
        * (1 + 0.12 * optics.generate_smooth_noise(rng, shape, 3))
    )
    return SyntheticCells(
        _simulate_exposure(rng, nuclear_stain),
        _simulate_exposure(rng, protein_stain),
        cell_labels,
        nucleus_labels,
        cell_locations,
    )


def _generate_label_images(rng: np.random.Generator, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    grid = (np.argwhere(np.ones([max(1, side // CELL_SPACING_PX) for side in shape])) + 0.5) * CELL_SPACING_PX
    centers = rng.permutation(grid)[: max(1, round(0.8 * len(grid)))]
    centers += rng.uniform(-0.2, 0.2, centers.shape) * CELL_SPACING_PX
    cell_labels, nucleus_labels, min_distance = (
        np.zeros(shape, np.int32),
        np.zeros(shape, np.int32),
        np.ones(shape),
    )
    coordinates = np.arange(shape[1]) + 1j * np.arange(shape[0])[:, None]
    coordinates += 2.5 * (
        optics.generate_smooth_noise(rng, shape, 24) + 1j * optics.generate_smooth_noise(rng, shape, 24)
    )
    for label, (row, column) in enumerate(centers, 1):
        window = tuple(
            slice(max(0, int(coordinate) - CELL_SPACING_PX), int(coordinate) + CELL_SPACING_PX)
            for coordinate in (row, column)
        )
        angle, stretch, radius = rng.uniform(0, 180), rng.uniform(1, 1.25), rng.uniform(28, 37)
        offset = (coordinates[window] - complex(column, row)) * np.exp(-1j * np.radians(angle))
        distance = np.hypot(offset.real / stretch, offset.imag * stretch) / radius
        cell_labels[window][distance < min_distance[window]] = label
        min_distance[window] = np.minimum(min_distance[window], distance)
        cv2.ellipse(
            nucleus_labels,
            ((column, row), (0.8 * radius * stretch, 0.8 * radius / stretch), angle),
            label,
            -1,
        )
    return np.where(nucleus_labels > 0, nucleus_labels, cell_labels), nucleus_labels


def _render_protein_patterns(
    rng: np.random.Generator, cell_labels: np.ndarray, nucleus_labels: np.ndarray
) -> np.ndarray:
    """Return the membrane, reticulum and diffuse patterns, stacked along the last axis."""
    shape = cell_labels.shape
    edges = (
        cv2.morphologyEx(cell_labels.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) > 0
    )
    membrane = 0.2 + 1.3 * optics.blur(edges, 1) * (1 + 0.25 * optics.generate_smooth_noise(rng, shape, 12))
    nucleus_distance = cv2.distanceTransform((nucleus_labels == 0).astype(np.uint8), cv2.DIST_L2, 5)
    tubules = np.exp(-((optics.generate_smooth_noise(rng, shape, 4) / 0.5) ** 2))
    reticulum = (nucleus_labels == 0) * np.exp(-nucleus_distance / 11) * (0.6 + 1.6 * tubules)
    return np.dstack([membrane, reticulum, 0.55 + 0.05 * optics.generate_smooth_noise(rng, shape, 6)])


def _simulate_exposure(rng: np.random.Generator, stain: np.ndarray) -> np.ndarray:
    intensity = rng.uniform(85, 130) * optics.blur(np.maximum(stain, 0), 1) + rng.uniform(5, 12)
    return np.clip(rng.normal(intensity, 0.5 * np.sqrt(intensity)), 0, 255).astype(np.uint8)
