"""Annotation guidance: which field to annotate next, the roles of unknown class names, and a
cross-validated score.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from sklearn.metrics import confusion_matrix

from cellqc.encoders.field_tokens import FieldTokens
from cellqc.segmentation.semantic.result import Role, SegmentationClass
from cellqc.segmentation.trainable.fitting import fit_pixel_classifier
from cellqc.segmentation.trainable.pixel_classifier import PaintedMap
from cellqc.segmentation.trainable.training_patches import TrainingPatches

MAX_FOLD_COUNT = 5


def compute_field_uncertainties(pixel_classifier: PaintedMap, fields: Iterable[FieldTokens]) -> list[float]:
    """Return the uncertain fraction of each field. The highest is the most informative to annotate next.

    A median filter removes thin lines of uncertainty, which are only patches that span two classes.
    """
    fractions = []
    for tokens in fields:
        uncertainty = (
            np.clip(2 * (1 - pixel_classifier.predict_probabilities(tokens).max(axis=2)), 0, 1)
            * tokens.visible
        )
        filtered = cv2.medianBlur(uncertainty.astype(np.float32), 3)
        fractions.append(float(filtered.sum() / max(tokens.visible.sum(), 1)))
    return fractions


def infer_roles_from_patches(
    patch_sets: Sequence[TrainingPatches], classes: Sequence[SegmentationClass]
) -> dict[int, Role]:
    """Assign a missing background or colony role to the most similar class of role "other". Keys are class
    ids.
    """
    class_ids = np.concatenate([patches.class_ids for patches in patch_sets])
    pretrained_probabilities = np.concatenate([patches.pretrained_probabilities for patches in patch_sets])
    unassigned_ids = [
        class_id
        for class_id, pixel_class in enumerate(classes, 1)
        if pixel_class.role == "other" and class_id in class_ids
    ]
    mean_probabilities = {
        class_id: pretrained_probabilities[class_ids == class_id].mean(axis=0) for class_id in unassigned_ids
    }
    roles: dict[int, Role] = {}
    assigned_roles = {pixel_class.role for pixel_class in classes}
    if (
        mean_probabilities
        and "ground" not in assigned_roles
        and mean_probabilities[
            background_id := max(mean_probabilities, key=lambda class_id: mean_probabilities[class_id][0])
        ][0]
        > 0.5
    ):
        roles[background_id] = "ground"
        del mean_probabilities[background_id]
    if mean_probabilities and "colony" not in assigned_roles:
        roles[max(mean_probabilities, key=lambda class_id: mean_probabilities[class_id][1])] = "colony"
    return roles


@dataclass(frozen=True)
class CrossValidationScore:
    """The out-of-fold agreement of a pixel classifier with the annotations.

    `by_class` is each class's recall, or None for one that is annotated on fewer than two fields.
    `agreement` is their mean.
    """

    agreement: float
    by_class: tuple[float | None, ...]
    field_count: int


def cross_validate_pixel_classifier(
    patch_sets: Sequence[TrainingPatches], classes: Sequence[SegmentationClass]
) -> CrossValidationScore | None:
    """Cross-validate by field, in up to five fits. Return None until some class is annotated on two
    fields.
    """
    patch_sets = [patches for patches in patch_sets if patches.class_ids.any()]
    class_ids = np.arange(1, len(classes) + 1)
    is_scored = np.array(
        [sum(class_id in patches.class_ids for patches in patch_sets) > 1 for class_id in class_ids]
    )
    if not is_scored.any():
        return None
    fold_count = min(len(patch_sets), MAX_FOLD_COUNT)
    confusion = np.zeros((len(classes), len(classes)))
    for fold in range(fold_count):
        pixel_classifier = fit_pixel_classifier(
            [patches for index, patches in enumerate(patch_sets) if index % fold_count != fold], classes
        )
        for patches in patch_sets[fold::fold_count]:
            predicted = pixel_classifier.predict_class_ids(patches)
            confusion += confusion_matrix(
                patches.class_ids, predicted, labels=class_ids, sample_weight=patches.weights
            )
    recalls = confusion.diagonal() / np.maximum(confusion.sum(axis=1), 1e-9)
    by_class = tuple(
        float(recall) if has_score else None for recall, has_score in zip(recalls, is_scored, strict=True)
    )
    return CrossValidationScore(float(recalls[is_scored].mean()), by_class, len(patch_sets))
