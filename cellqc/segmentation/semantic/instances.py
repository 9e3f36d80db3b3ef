"""Extraction of colony instances from a semantic segmentation."""

import cv2
import numpy as np

from cellqc.encoders.view import compute_token_grid
from cellqc.io.image_data import ImageData
from cellqc.io.region import ObjectMask
from cellqc.preprocessing.morphology import (
    apply_morphology,
    create_disk,
    fill_small_holes,
    label_components,
    remove_small_objects,
)
from cellqc.segmentation.classical.colonies import split_colony_mask
from cellqc.segmentation.semantic.edge_refinement import VIEW_PATCH_SIZE
from cellqc.segmentation.semantic.result import SemanticSegmentation

# Lengths are in pixels of the field's view. Holes under this area are part of their colony.
MIN_GAP_AREA_PX = 130
# Colonies that are joined by a strand narrower than twice this are separate.
STRAND_RADIUS_PX = 3
# A component of other cells belongs to a colony that touches this fraction of its perimeter.
MIN_CONTACT_FRACTION = 0.2
# Other cells that cover this fraction of the field's border are a feeder layer. Without one, a component of
# them with this radius is a colony.
MIN_FEEDER_LAYER_FRACTION, MIN_ISLAND_RADIUS_PX = 0.25, 45
# If other cells cover this fraction of the border, a compact spot up to this width is a clump of them.
MIN_SCATTERED_FRACTION, MAX_CLUMP_WIDTH_PX = 0.08, 45
# An overlay up to this width is bridged, so that it does not split a colony.
MAX_OVERLAY_WIDTH_PX = 41


def extract_colonies(
    image: ImageData, segmentation: SemanticSegmentation, smallest: float = 0.0
) -> list[ObjectMask]:
    """Return the colonies from top to bottom, including their differentiated parts, split where they
    touch.

    Colonies under `smallest` pixels across are dropped, as are debris-sized specks.
    """
    view_shape = [side * VIEW_PATCH_SIZE for side in compute_token_grid(image.shape, VIEW_PATCH_SIZE)]
    labels = cv2.resize(segmentation.labels, view_shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    view_segmentation = SemanticSegmentation(segmentation.classes, labels, segmentation.uncertainty)
    colony_mask, hidden = view_segmentation.get_role_mask("colony", "differentiated"), labels == 0
    colony_mask = _merge_other_cells(colony_mask, view_segmentation.get_role_mask("other"), hidden)
    if hidden.any():
        colony_mask |= hidden & apply_morphology(
            colony_mask, cv2.MORPH_CLOSE, np.ones((MAX_OVERLAY_WIDTH_PX, MAX_OVERLAY_WIDTH_PX), np.uint8)
        )
    colony_mask = apply_morphology(
        fill_small_holes(colony_mask, MIN_GAP_AREA_PX), cv2.MORPH_OPEN, create_disk(STRAND_RADIUS_PX)
    )
    return split_colony_mask(colony_mask, image.shape, smallest)


def _merge_other_cells(colony_mask: np.ndarray, other_mask: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Add to `colony_mask` the components of other cells that adjoin a colony or are a fully flattened
    one.
    """
    if not other_mask.any():
        return colony_mask
    kernel, outside = np.ones((3, 3), np.uint8), hidden.copy()
    outside[[0, -1]] = outside[:, [0, -1]] = True
    field_border = apply_morphology(outside, cv2.MORPH_DILATE, kernel) & ~hidden
    border_fraction = other_mask[field_border].mean()
    if border_fraction > MIN_SCATTERED_FRACTION:
        colony_mask = remove_small_objects(colony_mask, np.pi / 4 * MAX_CLUMP_WIDTH_PX**2)
    labels, stats = label_components(other_mask)
    perimeters, colony_contacts, border_contacts = (
        np.bincount(
            labels[other_mask & apply_morphology(neighbor_mask, cv2.MORPH_DILATE, kernel)],
            minlength=len(stats),
        )
        for neighbor_mask in (~other_mask | outside, colony_mask, outside)
    )
    is_colony = (colony_contacts > MIN_CONTACT_FRACTION * perimeters) & (
        border_contacts < colony_contacts / 2
    )
    if border_fraction < MIN_FEEDER_LAYER_FRACTION:
        core_mask = cv2.distanceTransform(other_mask.view(np.uint8), cv2.DIST_L2, 3) > MIN_ISLAND_RADIUS_PX
        is_colony[labels[core_mask]] = True
    return colony_mask | other_mask & is_colony[labels]
