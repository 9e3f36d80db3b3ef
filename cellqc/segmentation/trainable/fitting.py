"""Fitting a pixel classifier to the training patches of annotated fields."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from cellqc.segmentation.semantic.pretrained import load_pretrained_segmenter
from cellqc.segmentation.semantic.result import Role, SegmentationClass
from cellqc.segmentation.trainable.classes import check_classes
from cellqc.segmentation.trainable.pixel_classifier import PaintedMap, compute_log_prior
from cellqc.segmentation.trainable.training_patches import TrainingPatches

# A fit sees no more patches than these, so it takes as long for fifty fields as for five.
MAX_ANNOTATED_PATCHES, MAX_UNANNOTATED_PATCHES = 1600, 600
# The total weight of a field's unannotated patches, in annotated patches. Their targets are the pretrained
# predictions.
UNANNOTATED_WEIGHT = 4
L2_PENALTY, MAX_ITERATIONS = 0.05, 12
# The constant feature appended to each unit-length token. It lets an annotation generalize over a uniform
# field.
INTERCEPT_SCALE = 0.18
# The prior odds of an annotated class against the pretrained prediction: where one is background and the
# other cells, where both are in the same group, and where the prediction is other cells.
CROSS_GROUP_ODDS, SAME_GROUP_ODDS, OTHER_CELLS_ODDS = 0.03, 0.2, 0.6


def fit_pixel_classifier(
    patch_sets: Sequence[TrainingPatches], classes: Sequence[SegmentationClass]
) -> PaintedMap:
    """Fit a classifier to `patch_sets`. Without annotations it reproduces the pretrained segmenter.

    Its classes are `classes`, followed by a background or colony class if they lack background or cells.
    """
    check_classes(classes)
    patch_sets = [patches for patches in patch_sets if patches.class_ids.any()]
    classes = _add_missing_class(classes)
    class_ids = np.arange(1, len(classes) + 1)
    is_annotated = np.isin(
        class_ids, [class_id for patches in patch_sets for class_id in np.unique(patches.class_ids)]
    )
    # Without annotations of differentiated cells, the differentiated fraction is unknown, and not 0.
    effective_classes = tuple(
        replace(pixel_class, role="other")
        if pixel_class.role == "differentiated" and not has_annotations
        else pixel_class
        for pixel_class, has_annotations in zip(classes, is_annotated, strict=True)
    )
    prior_matrix = _build_prior_matrix(classes, is_annotated)
    if not patch_sets:
        return PaintedMap(
            effective_classes,
            load_pretrained_segmenter(),
            prior_matrix,
            np.zeros((0, len(classes))),
            np.zeros(len(classes)),
        )
    return PaintedMap(
        effective_classes,
        load_pretrained_segmenter(),
        prior_matrix,
        *_fit_correction(_pool_patches(patch_sets), prior_matrix),
        len(patch_sets),
    )


def _add_missing_class(classes: Sequence[SegmentationClass]) -> list[SegmentationClass]:
    background_count = sum(pixel_class.role == "ground" for pixel_class in classes)
    if 0 < background_count < len(classes):
        return list(classes)
    role: Role = "colony" if background_count else "ground"
    return [*classes, SegmentationClass(f"{role} (built in)", role)]


def _build_prior_matrix(classes: Sequence[SegmentationClass], is_annotated: np.ndarray) -> np.ndarray:
    """Return the distribution over `classes` for each pretrained class: background, colony and other
    cells.
    """
    roles = np.array([pixel_class.role for pixel_class in classes])
    is_cell_class = roles != "ground"
    # Other cells map to feeders, unless differentiated cells are annotated and feeders are not.
    is_feeder = (roles == "feeder") & (is_annotated | ~is_annotated[roles == "differentiated"].any())
    preferences = (
        [~is_cell_class],
        [roles == "colony", roles == "other", is_cell_class],
        [roles == "other", is_feeder, roles == "colony", is_cell_class],
    )
    prior_matrix = np.where([~is_cell_class, is_cell_class, is_cell_class], SAME_GROUP_ODDS, CROSS_GROUP_ODDS)
    prior_matrix[2, is_cell_class & (roles != "colony")] = OTHER_CELLS_ODDS
    prior_matrix *= is_annotated
    for row, candidate_masks in enumerate(preferences):
        prior_matrix[
            row, next(candidate_mask for candidate_mask in candidate_masks if candidate_mask.any()).argmax()
        ] = 1
    return (prior_matrix / prior_matrix.sum(axis=1, keepdims=True)).astype(np.float32)


def _pool_patches(patch_sets: Sequence[TrainingPatches]) -> TrainingPatches:
    """Concatenate `patch_sets`. The largest annotated areas are subsampled first, so a small correction is
    kept whole.
    """
    counts = np.concatenate([np.bincount(patches.class_ids)[1:] for patches in patch_sets])
    candidate_caps = np.arange(1, counts.max() + 1)
    cap = max(1, int((np.minimum.outer(candidate_caps, counts).sum(axis=1) <= MAX_ANNOTATED_PATCHES).sum()))
    field_arrays = []
    for patches in patch_sets:
        unannotated_rows = np.flatnonzero(patches.class_ids == 0)[
            : -(-MAX_UNANNOTATED_PATCHES // len(patch_sets))
        ]
        annotated_rows = [
            np.flatnonzero(patches.class_ids == class_id)[:cap]
            for class_id in range(1, patches.class_ids.max() + 1)
        ]
        rows = np.concatenate([unannotated_rows, *annotated_rows])
        weights = patches.weights[rows]
        weights[: len(unannotated_rows)] = UNANNOTATED_WEIGHT / max(len(unannotated_rows), 30)
        field_arrays.append(
            (patches.values[rows], patches.pretrained_probabilities[rows], patches.class_ids[rows], weights)
        )
    return TrainingPatches(*map(np.concatenate, zip(*field_arrays, strict=True)))


def _fit_correction(patches: TrainingPatches, prior_matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit the coefficients and intercepts of a logistic regression with the log prior as an offset.

    scikit-learn's supports neither an offset nor the soft targets of the unannotated patches.
    """
    values = patches.values.astype(np.float32)
    mean = values.mean(axis=0)
    values -= mean
    sd = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
    scales = (1 / ((sd + 1e-3) * np.sqrt(len(sd))))[:, None].astype(np.float32)
    values, scales = (
        np.pad(values, ((0, 0), (0, 1)), constant_values=1),
        np.vstack([scales, [INTERCEPT_SCALE]], dtype=np.float32),
    )
    log_prior = compute_log_prior(patches.pretrained_probabilities, prior_matrix)
    class_ids, weights = patches.class_ids[:, None], patches.weights[:, None]
    targets = np.where(class_ids > 0, class_ids == np.arange(1, prior_matrix.shape[1] + 1), np.exp(log_prior))

    def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = parameters.reshape(len(scales), -1).astype(np.float32)
        log_probabilities = log_softmax(log_prior + values @ (coefficients * scales), axis=1)
        gradient = (
            (weights * (np.exp(log_probabilities) - targets)).T @ values
        ).T * scales + L2_PENALTY * coefficients
        return float(
            L2_PENALTY / 2 * parameters @ parameters - (weights * targets * log_probabilities).sum()
        ), gradient.ravel()

    initial_parameters = np.zeros(len(scales) * prior_matrix.shape[1])
    solution = minimize(
        compute_loss, initial_parameters, jac=True, method="L-BFGS-B", options={"maxiter": MAX_ITERATIONS}
    ).x
    coefficients = (solution.reshape(len(scales), -1) * scales).astype(np.float32)
    return coefficients[:-1], coefficients[-1] - mean @ coefficients[:-1]
