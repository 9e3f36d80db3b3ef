"""Synthetic fields of cultures at any confluence, with a ground-truth class for each pixel."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from cellqc.demo.synthetic import optics
from cellqc.demo.synthetic.microscope import Illumination, simulate_microscope_image
from cellqc.demo.synthetic.optics import Shape
from cellqc.demo.synthetic.spread import CellMorphology, render_spread_cells

# The values of `CultureField.class_labels`. They start at 1, as in segmentations and annotation files.
BACKGROUND, COLONY, DIFFERENTIATED, FEEDER = 1, 2, 3, 4
CLASS_NAMES = ("ground", "colony", "differentiated", "feeders")
FLAT_CELLS = CellMorphology(
    radius=15, elongation=1.7, edge_thickness=0.2, body_thickness=0.55, mitotic_fraction=0.01
)
FEEDER_CELLS = CellMorphology(
    radius=14, elongation=6, raggedness=0.15, edge_thickness=0.15, body_thickness=0.6
)


@dataclass(frozen=True, eq=False)
class CultureField:
    pixels: np.ndarray
    class_labels: np.ndarray


def generate_culture_field(
    seed: int,
    shape: Shape = (600, 800),
    *,
    confluence: float = 0.4,
    differentiated_fraction: float = 0.0,
    feeder_density: float = 0.0,
    colony_spacing: float = 220,
    cell_spacing: float = 7.5,
    flat_morphology: CellMorphology = FLAT_CELLS,
    feeder_morphology: CellMorphology = FEEDER_CELLS,
    illumination: Illumination = "phase",
    color: bool = False,
    artifact_level: float = 0.3,
) -> CultureField:
    """Generate a field at `confluence`, with `differentiated_fraction` of the colony area as flat cells.

    `feeder_density` is the density of single cells between the colonies, from 0 to a closed sheet at 2.
    The spacings are in pixels. For a fixed `seed`, a higher `confluence` shows the same colonies after
    growth.
    """
    layout_rng, cell_rng, camera_rng = np.random.default_rng(seed).spawn(3)
    height_map = _generate_colony_height_map(layout_rng, shape, colony_spacing)
    colony_mask = _select_highest_fraction(height_map, np.ones(shape, bool), confluence)
    differentiated_mask = _select_highest_fraction(
        optics.generate_smooth_noise(layout_rng, shape, 0.6 * colony_spacing),
        colony_mask,
        differentiated_fraction,
    )
    class_labels = np.full(shape, BACKGROUND, np.uint8)
    thickness = np.zeros(shape, np.float32)
    if feeder_density > 0:
        thickness = render_spread_cells(cell_rng, ~colony_mask, feeder_morphology, feeder_density)
        class_labels[thickness > 0] = FEEDER
    if colony_mask.any():
        packed_contrast = optics.render_cell_sheet(cell_rng, np.zeros(shape, bool), cell_spacing)
        sheet_thickness = cell_rng.uniform(0.55, 1) - cell_rng.uniform(0.5, 0.9) * packed_contrast
        if differentiated_mask.any():
            dilated_mask = cv2.dilate(differentiated_mask.view(np.uint8), np.ones((15, 15), np.uint8)).view(
                bool
            )
            flat_thickness = render_spread_cells(
                cell_rng, dilated_mask, replace(flat_morphology, mitotic_fraction=0.01), 2.2
            )
            sheet_thickness += optics.blur(differentiated_mask, 2) * (
                np.maximum(flat_thickness, flat_morphology.edge_thickness) - sheet_thickness
            )
        thickness += optics.blur(colony_mask, 0.8) * (sheet_thickness - thickness)
        class_labels[colony_mask], class_labels[differentiated_mask] = COLONY, DIFFERENTIATED
    return CultureField(
        simulate_microscope_image(camera_rng, thickness, illumination, color, artifact_level), class_labels
    )


def _generate_colony_height_map(rng: np.random.Generator, shape: Shape, spacing: float) -> np.ndarray:
    """Return a map that peaks at the seeding points and falls with the time that growth needs to arrive."""
    y, x = (np.arange(0, side, 4, dtype=np.float32) for side in shape)
    arrival_time = np.full((len(y), len(x)), np.inf, np.float32)
    for row, column in rng.uniform(0, shape, (max(1, round(shape[0] * shape[1] / spacing**2)), 2)).tolist():
        np.minimum(
            arrival_time, np.hypot(y[:, None] - row, x - column) / rng.uniform(0.6, 1.3), out=arrival_time
        )
    edge_noise = 0.07 * optics.generate_smooth_noise(
        rng, shape, spacing / 4
    ) + 0.015 * optics.generate_smooth_noise(rng, shape, 12)
    return -cv2.resize(arrival_time, shape[::-1]) * (1 + edge_noise)


def _select_highest_fraction(height_map: np.ndarray, mask: np.ndarray, fraction: float) -> np.ndarray:
    if fraction <= 0 or not mask.any():
        return np.zeros_like(mask)
    return mask if fraction >= 1 else mask & (height_map > np.quantile(height_map[mask][::5], 1 - fraction))
