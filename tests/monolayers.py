"""Synthetic sheets of cells, with or without one small patch of flat cells."""

import cv2
import numpy as np

from cellqc.demo.synthetic import optics
from cellqc.demo.synthetic.colonies import (
    SyntheticField,
    fill_contour,
    generate_blob_contour,
    render_colonies,
)
from cellqc.demo.synthetic.optics import Shape


def create_monolayer_field(
    seed: int, shape: Shape = (1536, 2048), has_flat_patch: bool = False, *, confluence: float = 0.8
) -> SyntheticField:
    """Create a sheet of cells with gaps. For one `seed`, `has_flat_patch` changes only about 2% of the
    field.
    """
    rng = np.random.default_rng(seed)
    radius = np.sqrt(0.02 * shape[0] * shape[1] / np.pi)
    # Sample beyond the border and clip, so that edges and corners are not underrepresented.
    row, column = (np.clip(rng.uniform(-0.1, 1.1) * side, radius, side - radius) for side in shape)
    patch_mask = np.zeros(shape, np.uint8)
    fill_contour(patch_mask, generate_blob_contour(rng, complex(column, row), radius, 0.08), 1)
    height_map = optics.generate_smooth_noise(rng, shape, 170) + 0.12 * optics.generate_smooth_noise(
        rng, shape, 25
    )
    height_map += 8 * cv2.blur(patch_mask.astype(np.float32), (int(radius) + 1,) * 2)
    cell_mask = height_map > np.quantile(height_map[::4, ::4], 1 - confluence)
    flattened_mask = cell_mask & (patch_mask > 0) & has_flat_patch
    pixels = render_colonies(rng, cell_mask, flattened_mask, np.empty((0, 2), int), has_feeders=False)
    return SyntheticField(
        pixels, cell_mask.astype(np.int32), flattened_mask, ("bad" if has_flat_patch else "good",)
    )
