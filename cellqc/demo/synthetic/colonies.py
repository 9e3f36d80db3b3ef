"""Synthetic phase-contrast fields of stem-cell colonies, with ground-truth masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cellqc.core.errors import InvalidParameterError
from cellqc.demo.synthetic import optics
from cellqc.demo.synthetic.optics import Shape

# The range of degradation, from 0 to 1, for each grade. Adjacent ranges overlap, as real grades do.
DEGRADATION_RANGES = {"good": (0.0, 0.3), "semigood": (0.25, 0.62), "bad": (0.57, 1.0)}
GRADES = tuple(DEGRADATION_RANGES)
FEEDER_PROBABILITY = 0.3


@dataclass(frozen=True, eq=False)
class SyntheticField:
    """`labels` is a label image that numbers the colonies from 1, in the order of `grades`."""

    pixels: np.ndarray
    labels: np.ndarray
    differentiated_mask: np.ndarray
    grades: tuple[str, ...]
    has_feeders: bool = False


def generate_colony_field(
    grade: str,
    seed: int,
    shape: Shape = (600, 800),
    *,
    colony_count: int = 1,
    has_feeders: bool | None = None,
) -> SyntheticField:
    """Generate a field of colonies of one `grade`. If `has_feeders` is None, it is drawn at random."""
    return generate_mixed_field([grade] * colony_count, seed, shape, has_feeders=has_feeders)


def generate_mixed_field(
    grades: Sequence[str], seed: int, shape: Shape = (600, 800), *, has_feeders: bool | None = None
) -> SyntheticField:
    """Generate a field with one colony for each of `grades`. No two colonies touch."""
    if unknown_grades := set(grades) - set(GRADES):
        raise InvalidParameterError(
            f"Synthetic colonies are {', '.join(GRADES)}, not {', '.join(sorted(unknown_grades))}."
        )
    # The grades are in the seed, so that fields of different grades never share a background.
    rng = np.random.default_rng([seed, *(GRADES.index(grade) + 1 for grade in grades)])
    uses_feeders = rng.random() < FEEDER_PROBABILITY
    uses_feeders = uses_feeders if has_feeders is None else has_feeders
    labels, patch_mask = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
    vacuoles = [np.empty((0, 2), int)]
    positions = _sample_colony_positions(rng, shape, len(grades))
    for label, (grade, (center, radius)) in enumerate(zip(grades, positions, strict=True), 1):
        degradation = rng.uniform(*DEGRADATION_RANGES[grade])
        contour = generate_blob_contour(rng, center, radius, 0.03 + 0.1 * degradation * rng.uniform(0.4, 1.3))
        fill_contour(labels, contour, label)
        # Differentiation starts inside a colony, and reaches the edge in a bad one.
        for _ in range(0 if degradation < 0.28 else 1 if degradation < 0.7 else 2):
            radial_fraction = rng.uniform(0.1, 0.45) if degradation < 0.6 else rng.uniform(0.6, 0.9)
            patch_center = center + radial_fraction * (rng.choice(contour) - center)
            fill_contour(
                patch_mask,
                generate_blob_contour(rng, patch_center, radius * (0.1 + 0.5 * degradation), 0.12),
                1,
            )
        vacuole_count = rng.poisson(1 + 14 * degradation**2)
        vacuole_centers = center + rng.uniform(0, 0.85, vacuole_count) * (
            rng.choice(contour, vacuole_count) - center
        )
        vacuoles.append(np.column_stack([vacuole_centers.imag, vacuole_centers.real]).astype(int))
    colony_mask = labels > 0
    differentiated_mask = colony_mask & (patch_mask > 0)
    pixels = render_colonies(rng, colony_mask, differentiated_mask, np.concatenate(vacuoles), uses_feeders)
    return SyntheticField(pixels, labels.astype(np.int32), differentiated_mask, tuple(grades), uses_feeders)


def _sample_colony_positions(
    rng: np.random.Generator, shape: Shape, colony_count: int
) -> list[tuple[complex, float]]:
    """Return a center (x + iy) and a radius for each colony, each in a separate grid cell."""
    if not colony_count:
        return []
    column_count = max(
        range(1, colony_count + 1), key=lambda n: min(shape[1] / n, shape[0] / -(-colony_count // n))
    )
    row_count = -(-colony_count // column_count)
    height, width = shape[0] / row_count, shape[1] / column_count
    positions = []
    for grid_index in rng.permutation(row_count * column_count)[:colony_count]:
        radius = min(height, width) * rng.uniform(0.24, 0.35)
        x, y = (rng.uniform(1.38 * radius, side - 1.38 * radius) for side in (width, height))
        positions.append(
            (complex(grid_index % column_count * width + x, grid_index // column_count * height + y), radius)
        )
    return positions


def generate_blob_contour(
    rng: np.random.Generator, center: complex, radius: float, roughness: float
) -> np.ndarray:
    """Return the points (x + iy) of a circle whose radius varies by a fraction of about `roughness`."""
    angles, harmonics = np.linspace(0, 2 * np.pi, 240, endpoint=False), np.arange(2, 30)[:, None]
    amplitudes = rng.normal(0, 1, harmonics.shape) * 1.8 * roughness / harmonics**1.1
    radial_noise = (amplitudes * np.cos(harmonics * angles + rng.uniform(0, 2 * np.pi, harmonics.shape))).sum(
        axis=0
    )
    return center + radius * (1 + 0.33 * np.tanh(radial_noise / 0.33)) * np.exp(1j * angles)


def fill_contour(canvas: np.ndarray, contour: np.ndarray, value: int) -> None:
    cv2.fillPoly(canvas, [np.column_stack([contour.real, contour.imag]).round().astype(np.int32)], value)


def render_colonies(
    rng: np.random.Generator,
    colony_mask: np.ndarray,
    differentiated_mask: np.ndarray,
    vacuoles: np.ndarray,
    has_feeders: bool,
) -> np.ndarray:
    shape = colony_mask.shape
    soft_mask = optics.blur(colony_mask, 1)
    background = (
        optics.render_feeder_layer(rng, shape)
        if has_feeders
        else 0.006 * optics.generate_smooth_noise(rng, shape, 5)
    )
    contrast = (
        soft_mask * optics.render_cell_sheet(rng, differentiated_mask, rng.uniform(6.5, 9))
        + (1 - soft_mask) * background
    )
    # Differentiated cells are too thin to produce a halo.
    contrast += (
        optics.render_halo(colony_mask)
        * rng.uniform(0.6, 1.1)
        * np.clip(1 - 3 * optics.blur(differentiated_mask, 4), 0, 1)
    )
    debris = rng.integers(shape, size=(rng.poisson(colony_mask.size * 2.5e-5), 2))
    optics.draw_bubbles(contrast, debris, rng.integers(1, 4, len(debris)))
    optics.draw_bubbles(contrast, vacuoles, rng.integers(2, 8, len(vacuoles)))
    return optics.simulate_camera(rng, contrast)
