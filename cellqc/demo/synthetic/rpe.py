"""Synthetic phase-contrast fields of retinal pigment epithelium at each stage of maturation."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from cellqc.demo.synthetic import optics
from cellqc.demo.synthetic.optics import Shape

# From 0 (long, loose, pale cells) to 1 (small, regular, pigmented ones). Neighbouring stages overlap.
MATURITY_RANGES = {"fusiform": (0.0, 0.33), "epithelioid": (0.3, 0.7), "cobblestone": (0.66, 1.0)}
STAGES = (*MATURITY_RANGES, "mixed")


def generate_rpe_field(stage: str, seed: int, shape: Shape = (480, 640)) -> np.ndarray:
    """Generate a uint8 RGB image. A "mixed" field is part fusiform and part cobblestone."""
    rng = np.random.default_rng([seed, STAGES.index(stage)])
    if stage == "mixed":
        noise = optics.generate_smooth_noise(rng, shape, 150)
        fusiform_weight = optics.blur(noise > np.median(noise), 4)[..., None]
        sheet = fusiform_weight * _render_sheet(rng, shape, "fusiform") + (
            1 - fusiform_weight
        ) * _render_sheet(rng, shape, "cobblestone")
    else:
        sheet = _render_sheet(rng, shape, stage)
    contrast, pigment = np.moveaxis(sheet, 2, 0)
    # Melanin absorbs blue most, so pigmented cells look brown.
    tint = 1 - pigment[..., None] * np.array([0.25, 0.45, 0.65], np.float32)
    return (optics.simulate_camera(rng, contrast)[..., None] * tint).astype(np.uint8)


def _render_sheet(rng: np.random.Generator, shape: Shape, stage: str) -> np.ndarray:
    """Return the contrast and pigment maps, stacked along the last axis."""
    maturity = rng.uniform(*MATURITY_RANGES[stage])
    spacing, stretch = rng.uniform(0.9, 1.1) * (19 - 6 * maturity), 1 + 5 * max(0, 1 - maturity / 0.6) ** 1.5
    # Cells are the Voronoi regions of a jittered hexagonal grid, in coordinates that are warped and then
    # scaled along one axis.
    rows, columns = np.indices(shape)
    displacements = [5 * stretch * optics.generate_smooth_noise(rng, shape, 130) for _ in range(2)]
    rotated = (columns + displacements[0] + 1j * (rows + displacements[1])) * np.exp(
        1j * rng.uniform(0, np.pi)
    )
    coordinates = np.column_stack([rotated.real.ravel() / stretch, rotated.imag.ravel()]) / spacing
    minima, maxima = np.floor(coordinates.min(axis=0)) - 1, coordinates.max(axis=0) + 1
    grid_x, grid_y = np.meshgrid(
        np.arange(minima[0], maxima[0]), np.arange(minima[1], maxima[1], np.sqrt(0.75))
    )
    grid_x[::2] += 0.5
    centers = np.column_stack([grid_x.ravel(), grid_y.ravel()])
    centers += rng.normal(0, 0.32 - 0.2 * maturity, centers.shape)
    distance, cell_indices = (values.reshape(shape) for values in KDTree(centers).query(coordinates))
    borders = (
        cv2.morphologyEx(cell_indices.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
    )
    brightness = np.clip(
        0.35 + 0.45 * maturity + 0.2 * optics.generate_smooth_noise(rng, shape, 14), 0.05, None
    )
    contrast = optics.blur(borders, 0.9) * brightness - 0.14 * np.exp(-((distance / 0.22) ** 2))
    contrast += 0.05 * optics.generate_smooth_noise(rng, shape, 2.5) - 0.05
    pigment = optics.blur((rng.beta(1.5, 3, len(centers)) * maturity**2)[cell_indices], 1)
    return np.dstack([contrast, pigment]).astype(np.float32)
