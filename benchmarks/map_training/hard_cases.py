"""Hard training examples: background with no cells for comparison, thin sheets, and granular texture."""

from dataclasses import replace

import cv2
import numpy as np

from benchmarks.map_training.sources import BACKGROUND, COLONY, OTHER, UNKNOWN, LabeledField, load_real_field
from cellqc.demo.synthetic.microscope import simulate_microscope_image
from cellqc.demo.synthetic.optics import blur, generate_smooth_noise
from cellqc.demo.synthetic.spread import CellMorphology, render_spread_cells
from cellqc.preprocessing.morphology import apply_morphology, create_disk, remove_small_objects


def find_background_square(background_mask, min_side):
    """Return the corner and side of the largest square in `background_mask`, or False if below `min_side`.

    The square substitutes for an empty field.
    """
    distances = cv2.distanceTransform(np.pad(background_mask, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    half_side = int(distances.max()) - 1
    return 2 * half_side >= min_side and (
        np.subtract(np.unravel_index(distances.argmax(), distances.shape), half_side),
        2 * half_side,
    )


def iter_background_fields(source, path):
    """Yield the field's largest background square, upscaled as a small image would be."""
    field = load_real_field(source, path)
    if square := find_background_square(field.labels == BACKGROUND, 90):
        (top, left), side = square
        pixels = field.pixels[top : top + side, left : left + side]
        gray = pixels.mean(axis=2)
        # A bright speck that is this large may be a cell.
        bright_mask = remove_small_objects(gray - blur(gray, 12) > 0.12 * gray.mean(), 120)
        labels = np.where(
            apply_morphology(bright_mask, cv2.MORPH_DILATE, create_disk(4)), UNKNOWN, BACKGROUND
        ).astype(np.uint8)
        yield LabeledField(pixels, labels, (0.6, 2.4))


def iter_flat_cell_fields(path):
    """Yield the field with a wider range of scales, if it is mostly flat cells."""
    field = load_real_field("drawn", path)
    if (field.labels == OTHER).mean() > 0.35:
        yield replace(field, scale_range=(0.7 * field.scale_range[0], 1.7 * field.scale_range[1]))


def generate_hard_field(seed, shape=(336, 336)):
    rng = np.random.default_rng([seed, 2])
    pixels, labels = [
        _generate_thin_sheet,
        _generate_thin_sheet,
        _generate_granular_colonies,
        _generate_coating,
    ][seed % 4](rng, shape)
    return LabeledField(pixels, labels.astype(np.uint8), (0.8, 2.0))


def _generate_thin_sheet(rng, shape):
    """Generate a sheet of flat cells that is confluent except for a few rounded gaps."""
    cell_kind = CellMorphology(
        rng.uniform(14, 45), rng.uniform(1.2, 3.5), 0.2, rng.uniform(0.05, 0.2), rng.uniform(0.2, 0.7)
    )
    cell_mask = generate_smooth_noise(rng, shape, rng.uniform(25, 70)) < rng.uniform(1, 2.8)
    lamella_thickness = cell_kind.edge_thickness * (
        1 + rng.uniform(0.05, 0.25) * generate_smooth_noise(rng, shape, rng.uniform(3, 9))
    )
    thickness = np.maximum(
        render_spread_cells(rng, cell_mask, cell_kind, rng.uniform(1.2, 2.2)), lamella_thickness
    ) * blur(cell_mask, 0.8)
    return simulate_microscope_image(rng, thickness, "phase", False, rng.uniform(0, 0.5)), np.where(
        cell_mask, OTHER, BACKGROUND
    )


def _generate_granular_colonies(rng, shape):
    """Generate cells too small to resolve, which appear as granular texture on a smoother background."""
    cell_mask = np.zeros(shape, np.uint8)
    for center in rng.integers(shape, size=(rng.integers(1, 4), 2)).tolist():
        cv2.circle(cell_mask, center, int(rng.integers(25, 130)), 1, -1)
    texture = blur(rng.standard_normal(shape), rng.uniform(0.3, 1.5))
    if rng.random() < 0.4:
        texture = rng.standard_normal(shape).repeat(2, axis=0).repeat(2, axis=1)[: shape[0], : shape[1]]
    contrast = rng.uniform(10, 30)
    cell_signal = texture * (contrast / texture.std()) + rng.normal(0, 10)
    pixels = 120 + cell_mask * cell_signal + rng.normal(0, contrast * rng.uniform(0, 0.12), shape)
    return pixels.astype(np.float32), np.where(cell_mask, COLONY, BACKGROUND)


def _generate_coating(rng, shape):
    """Generate empty plastic with a coating that has dried into dark specks."""
    specks = np.clip(generate_smooth_noise(rng, shape, rng.uniform(2.5, 6)) - rng.uniform(0.9, 1.8), 0, 1)
    pixels = simulate_microscope_image(
        rng, rng.uniform(0.08, 0.4) * specks, "phase", False, rng.uniform(0, 1)
    )
    return pixels, np.full(shape, BACKGROUND)
