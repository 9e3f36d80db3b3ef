"""From class probabilities on the token grid to a class for each pixel."""

from collections.abc import Sequence

import cv2
import numpy as np

from cellqc.encoders.view import get_field_view, resize_pixels
from cellqc.io.image_data import ImageData
from cellqc.io.region import memoize_on
from cellqc.preprocessing.overlay_removal import get_visibility_mask
from cellqc.segmentation.classical.texture_energy import EPSILON
from cellqc.segmentation.semantic.edge_refinement import (
    SUBPIXELS_PER_PATCH,
    VIEW_PATCH_SIZE,
    EdgeFeatureMaps,
    refine_cell_probability,
)
from cellqc.segmentation.semantic.perceptron import Perceptron, load_bundled_network
from cellqc.segmentation.semantic.result import SegmentationClass, SemanticSegmentation

# Increment this when the code or the weights of edge refinement change.
VERSION = 3
# A subpixel is ambiguous when its probability of cells is within this margin of 0.5.
AMBIGUITY_MARGIN = 0.25
# A segmentation is uncertain when more than the first fraction is ambiguous, or less than the second is
# visible.
MAX_AMBIGUOUS_FRACTION, MIN_VISIBLE_FRACTION = 0.2, 0.1


def upsample_segmentation(
    image: ImageData,
    probabilities: np.ndarray,
    classes: Sequence[SegmentationClass],
    *,
    cell_probability: np.ndarray | None = None,
    edge_network: Perceptron | None = None,
) -> SemanticSegmentation:
    """Return the segmentation for `probabilities`: rows × columns × classes on the token grid of
    `VIEW_PATCH_SIZE`.

    `cell_probability` is per subpixel, from a segmenter that locates cells within a patch. `edge_network`
    replaces the bundled one.
    """
    view = get_field_view(image, VIEW_PATCH_SIZE)
    probabilities = probabilities.astype(np.float32)
    is_cell_class = np.array([pixel_class.role != "ground" for pixel_class in classes])
    if cell_probability is None:
        cell_probability = upsample_to_subpixels(probabilities[..., is_cell_class].sum(axis=2))
    feature_maps = memoize_on(image, "edge cues", lambda: EdgeFeatureMaps.from_gray(view.gray))
    cell_probability = refine_cell_probability(
        feature_maps, cell_probability, edge_network or load_bundled_network("edges")
    )
    # Cells versus background is decided first, so that several cell classes do not split their probability.
    conditional_probabilities = np.empty_like(probabilities)
    for group in (is_cell_class, ~is_cell_class):
        group_probabilities = probabilities[..., group] + EPSILON
        conditional_probabilities[..., group] = group_probabilities / group_probabilities.sum(
            axis=2, keepdims=True
        )
    labels = _assign_labels(cell_probability, conditional_probabilities, is_cell_class, image.shape)
    if not view.visible.all():
        labels *= get_visibility_mask(image, image.shape)
    visible = view.visible[::2, ::2]
    is_ambiguous = (np.abs(cell_probability - 0.5) < AMBIGUITY_MARGIN) & visible
    is_uncertain = (
        visible.mean() < MIN_VISIBLE_FRACTION or is_ambiguous.sum() > MAX_AMBIGUOUS_FRACTION * visible.sum()
    )
    return SemanticSegmentation(
        tuple(classes),
        labels,
        _compute_uncertainty(cell_probability, conditional_probabilities[..., is_cell_class], visible),
        bool(is_uncertain),
    )


def upsample_to_subpixels(plane: np.ndarray) -> np.ndarray:
    """Interpolate a probability for each token to the subpixel grid."""
    return cv2.resize(
        plane, None, fx=SUBPIXELS_PER_PATCH, fy=SUBPIXELS_PER_PATCH, interpolation=cv2.INTER_CUBIC
    ).clip(0, 1)


def _assign_labels(
    cell_probability: np.ndarray,
    conditional_probabilities: np.ndarray,
    is_cell_class: np.ndarray,
    shape: tuple[int, int],
) -> np.ndarray:
    cell_labels, background_labels = (
        _select_most_probable_class(conditional_probabilities, np.flatnonzero(group), shape)
        for group in (is_cell_class, ~is_cell_class)
    )
    if is_cell_class.all() or not is_cell_class.any():
        return cell_labels | background_labels
    return cv2.copyTo(
        cell_labels, (_upsample_as_uint8(cell_probability, shape) > 127).view(np.uint8), background_labels
    )


def _select_most_probable_class(
    conditional_probabilities: np.ndarray, class_indices: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Return each pixel's most probable class among `class_indices`, counted from 1, or 0 if there are
    none.
    """
    if len(class_indices) < 2:
        return np.full(shape, class_indices.sum() + len(class_indices), np.uint8)
    labels, max_probability = np.full(shape, class_indices[0] + 1, np.uint8), np.zeros(shape, np.uint8)
    for index in class_indices:
        probability = _upsample_as_uint8(upsample_to_subpixels(conditional_probabilities[..., index]), shape)
        np.maximum(labels, (probability > max_probability).view(np.uint8) * np.uint8(index + 1), out=labels)
        np.maximum(max_probability, probability, out=max_probability)
    return labels


def _upsample_as_uint8(probability: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return cv2.resize(cv2.convertScaleAbs(probability, alpha=255), shape[::-1])


def _compute_uncertainty(
    cell_probability: np.ndarray, conditional_probabilities: np.ndarray, visible: np.ndarray
) -> np.ndarray:
    """Return the uncertainty of cell presence or of cell type, whichever is higher. It is low along a
    sharp edge.
    """
    grid = conditional_probabilities.shape[0], conditional_probabilities.shape[1]
    presence_uncertainty = resize_pixels(
        2 * np.minimum(cell_probability, 1 - cell_probability) * visible, grid
    )
    type_uncertainty = (
        2
        * (1 - conditional_probabilities.max(axis=2, initial=0.5))
        * resize_pixels(cell_probability * visible, grid)
    )
    return np.maximum(presence_uncertainty, type_uncertainty).clip(0, 1)
