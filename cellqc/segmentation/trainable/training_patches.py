"""The training data from one annotated field, small enough to refit after every stroke."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import safetensors.numpy

from cellqc.encoders.field_tokens import FieldTokens
from cellqc.io.region import memoize_on
from cellqc.segmentation.semantic.pretrained import load_pretrained_segmenter
from cellqc.segmentation.trainable.classes import MAX_CLASS_COUNT
from cellqc.segmentation.trainable.tile_pattern import build_pattern_basis, fit_tile_pattern

VERSION = 2
MAX_PATCHES_PER_CLASS, MAX_UNANNOTATED_PATCHES = 120, 200
# A patch has full weight once annotations cover this fraction of it.
FULL_WEIGHT_COVERAGE = 0.25


@dataclass(frozen=True, eq=False)
class TrainingPatches:
    """A sample of one field's patches, one per row, in about a megabyte.

    `values` are their tokens minus the tile pattern. `class_ids` count from 1, with 0 for unannotated
    patches. `weights` measure the annotation coverage, up to 1.
    """

    values: np.ndarray
    pretrained_probabilities: np.ndarray
    class_ids: np.ndarray
    weights: np.ndarray

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(
            {
                "values": self.values,
                "built_in": self.pretrained_probabilities,
                "numbers": self.class_ids,
                "weights": self.weights,
            }
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "TrainingPatches":
        arrays = safetensors.numpy.load(data)
        return cls(
            values=arrays["values"],
            pretrained_probabilities=arrays["built_in"],
            class_ids=arrays["numbers"],
            weights=arrays["weights"],
        )


def get_training_patches_provenance() -> dict[str, Any]:
    """Return everything but the field and its annotations that determines the patches, as JSON data for
    cache keys.
    """
    return {"version": VERSION, "map": load_pretrained_segmenter().provenance}


def sample_training_patches(tokens: FieldTokens, annotations: np.ndarray) -> TrainingPatches:
    """Sample patches for `annotations`, a uint8 image that covers the field at any size: 0 is unannotated,
    and classes count from 1.
    """
    coverage = compute_annotation_coverage(annotations, tokens.visible.shape).reshape(-1, MAX_CLASS_COUNT)
    total_coverage = coverage.sum(axis=1)
    class_ids = np.where(total_coverage > 0, coverage.argmax(axis=1) + 1, 0).astype(np.uint8)
    # A patch annotated with two classes lies on an edge, and gets less weight.
    weights = np.clip((2 * coverage.max(axis=1) - total_coverage) / FULL_WEIGHT_COVERAGE, 0, 1).astype(
        np.float32
    )
    is_usable = tokens.visible.ravel() & ((class_ids == 0) | (weights > 0))
    # One fixed order, so that a new stroke leaves the rest of the sample as it was.
    order = np.random.default_rng(0).permutation(len(class_ids))
    order = order[is_usable[order]]
    rows = np.concatenate(
        [order[class_ids[order] == 0][:MAX_UNANNOTATED_PATCHES]]
        + [
            order[class_ids[order] == class_id][:MAX_PATCHES_PER_CLASS]
            for class_id in range(1, MAX_CLASS_COUNT + 1)
        ]
    )
    pretrained_probabilities = (
        load_pretrained_segmenter().predict_logits(tokens).probabilities.reshape(len(class_ids), -1)
    )
    basis, grid_indices = (
        build_pattern_basis(tokens.visible.shape),
        np.unravel_index(rows, tokens.visible.shape),
    )
    coefficients = memoize_on(tokens, "tile pattern", lambda: fit_tile_pattern(tokens.values, basis))
    values = tokens.values[grid_indices] - basis[grid_indices] @ coefficients
    return TrainingPatches(
        values.astype(np.float16), pretrained_probabilities[rows], class_ids[rows], weights[rows]
    )


def compute_annotation_coverage(annotations: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """Return rows × columns × `MAX_CLASS_COUNT`: the fraction of each patch that is annotated with each
    class.
    """
    row_count, column_count = grid
    height, width = annotations.shape
    patch_columns = (np.arange(width) + 0.5) * column_count // width
    first_bin = patch_columns.astype(np.intp) * MAX_CLASS_COUNT - 1
    coverage = np.zeros((row_count, column_count * MAX_CLASS_COUNT), np.float32)
    for row, (top, bottom) in enumerate(pairwise(np.linspace(0, height, row_count + 1).round().astype(int))):
        strip = annotations[top:bottom].ravel()
        annotated_indices = np.flatnonzero(strip != 0)
        coverage[row] = np.bincount(
            first_bin[annotated_indices % width] + strip[annotated_indices], minlength=coverage.shape[1]
        )
    return coverage.reshape(row_count, column_count, MAX_CLASS_COUNT) * np.float32(
        row_count * column_count / annotations.size
    )
