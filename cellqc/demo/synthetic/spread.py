"""Thickness maps of individually spread cells, both flat and spindle-shaped."""

from dataclasses import dataclass

import cv2
import numpy as np

from cellqc.demo.synthetic.optics import blur, generate_smooth_noise


@dataclass(frozen=True)
class CellMorphology:
    """`radius` is in pixels. Thicknesses are in units in which a compact colony is about 1."""

    radius: float
    elongation: float = 1.5
    raggedness: float = 0.2
    # The thickness at the cell's edge, and the additional thickness at its center.
    edge_thickness: float = 0.1
    body_thickness: float = 0.5
    # The fraction of cells that have rounded up to divide.
    mitotic_fraction: float = 0.03


def render_spread_cells(
    rng: np.random.Generator, mask: np.ndarray, morphology: CellMorphology, density: float
) -> np.ndarray:
    """Return the thickness of cells centered inside `mask`. At a `density` of 2 they form a closed sheet."""
    shape = mask.shape
    nearest_distance, second_distance = np.full((2, *shape), 9, np.float32)
    thickness, nuclei = np.zeros((2, *shape), np.float32)
    orientation = 1.2 * generate_smooth_noise(rng, shape, 9 * morphology.radius) + rng.uniform(0, np.pi)
    orientation_std = rng.uniform(0.2, 1.2)
    # Warping the coordinates roughens all cell contours at once.
    coordinates = np.arange(shape[1], dtype=np.float32) + 1j * np.arange(shape[0], dtype=np.float32)[:, None]
    for feature_size, amplitude in ((1.1, 0.8), (0.35, 0.25)):
        x, y = (generate_smooth_noise(rng, shape, max(2, feature_size * morphology.radius)) for _ in range(2))
        coordinates += float(amplitude * morphology.raggedness * morphology.radius) * (x + 1j * y)
    for row, column in _sample_cell_centers(rng, mask, morphology.radius, density):
        is_round = rng.random() < morphology.mitotic_fraction
        radius = morphology.radius * rng.uniform(0.7, 1.3) * (0.5 if is_round else 1)
        stretch = 1.0 if is_round else (1 + (morphology.elongation - 1) * rng.uniform(0.3, 1.7)) ** 0.5
        extent = int(1.6 * radius * stretch) + 3
        box = np.s_[max(0, row - extent) : row + extent, max(0, column - extent) : column + extent]
        rotation = complex(np.exp(-1j * (orientation[row, column] + rng.normal(0, orientation_std)))) / radius
        offset = (coordinates[box] - coordinates[row, column]) * rotation
        axial, lateral = offset.real / stretch, offset.imag * stretch
        elliptical_distance = np.hypot(axial, lateral)
        distance = (
            elliptical_distance
            if is_round
            else _compute_shape_distance(rng, axial, lateral, stretch, morphology.raggedness)
        )
        is_in_cell = (distance < nearest_distance[box]) & (distance < 1)
        second_distance[box] = np.minimum(second_distance[box], np.maximum(distance, nearest_distance[box]))
        nearest_distance[box][is_in_cell] = distance[is_in_cell]
        if is_round:
            height = rng.uniform(1.8, 3) * np.sqrt(np.clip(1 - elliptical_distance**2, 0.1, 1))
        else:
            height = morphology.edge_thickness + morphology.body_thickness * rng.uniform(0.5, 1.5) * np.exp(
                -3.5 * distance**2
            )
        thickness[box][is_in_cell] = height[is_in_cell]
        nuclei[box][is_in_cell] = (np.hypot(axial * stretch**0.6, lateral / stretch**0.6) < 0.33)[is_in_cell]
    cell_borders = np.clip(1 - (second_distance - nearest_distance) / 0.14, 0, 1) * (second_distance < 1)
    cell_borders *= np.clip(
        rng.uniform(0.1, 0.7) + 0.3 * generate_smooth_noise(rng, shape, morphology.radius), 0, 0.9
    )
    return _add_organelles(rng, thickness * (1 - cell_borders), nuclei, morphology)


def _sample_cell_centers(
    rng: np.random.Generator, mask: np.ndarray, radius: float, density: float
) -> list[list[int]]:
    """Sample a jittered grid. At low `density` it is thinned in patches, since cells settle in clusters."""
    spacing = radius * np.sqrt(np.pi / max(density, 1.3))
    grid = np.mgrid[0 : mask.shape[0] : spacing, 0 : mask.shape[1] : spacing].reshape(2, -1)
    rows, columns = (grid + rng.uniform(0, 0.85 * spacing, grid.shape)).astype(int) % np.c_[list(mask.shape)]
    affinity = generate_smooth_noise(rng, mask.shape, 5 * radius)[rows, columns]
    affinity += rng.normal(0, rng.uniform(0.2, 1.5), len(rows))
    is_selected = mask[rows, columns] & (affinity >= np.quantile(affinity, max(0, 1 - density / 1.3)))
    return np.column_stack([rows, columns])[is_selected].tolist()


def _compute_shape_distance(
    rng: np.random.Generator, axial: np.ndarray, lateral: np.ndarray, stretch: float, raggedness: float
) -> np.ndarray:
    """Return the distance from a cell's center, scaled to 1 at its edge, which has corners and tapered
    tips.
    """
    angle = np.arctan2(lateral, axial)
    corners = np.abs(np.sin(angle * int(rng.integers(3, 6)) / 2 + rng.uniform(0, 6)))
    taper = 1 + min(stretch - 1, 1) * 1.5 * axial**2
    return np.hypot(axial, lateral * taper) * (1 + 1.5 * raggedness * (corners - 0.6))


def _add_organelles(
    rng: np.random.Generator, thickness: np.ndarray, nuclei: np.ndarray, morphology: CellMorphology
) -> np.ndarray:
    shape, feature_size = thickness.shape, max(1.5, morphology.radius / 12)
    cytoplasm = np.clip(thickness, 0, 0.6) * (1 - 0.7 * nuclei)
    granules = rng.uniform(0.05, 0.25) * generate_smooth_noise(rng, shape, feature_size)
    granules += rng.uniform(0, 0.9) * np.clip(generate_smooth_noise(rng, shape, feature_size) - 1, 0, 1)
    granules += rng.uniform(0.03, 0.15) * generate_smooth_noise(rng, shape, 3 * feature_size)
    nucleoli = cv2.erode(nuclei, np.ones((3, 3))) * (
        generate_smooth_noise(rng, shape, 1.8 * feature_size) > 1
    )
    organelles = cytoplasm * granules + morphology.body_thickness * (
        rng.uniform(-0.25, 0.3) * blur(nuclei, 0.8) + 0.45 * nucleoli
    )
    return np.where(thickness > 0, np.maximum(thickness + organelles, 0.01), 0).astype(np.float32)
