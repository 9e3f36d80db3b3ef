"""A pixel classifier trained from annotations: the pretrained segmenter plus a linear correction on the
tokens.
"""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np
from scipy.special import logit, softmax

from cellqc.encoders.base import Encoder
from cellqc.encoders.field_tokens import FieldTokens, get_field_tokens
from cellqc.encoders.precision import to_float32
from cellqc.io.image_data import ImageData
from cellqc.io.source import LoadSettings
from cellqc.segmentation.semantic.pretrained import MAX_UNREADABLE_FRACTION, PretrainedSegmenter
from cellqc.segmentation.semantic.result import SegmentationClass, SemanticSegmentation
from cellqc.segmentation.semantic.upsampling import upsample_segmentation
from cellqc.segmentation.trainable.tile_pattern import build_pattern_basis, fit_tile_pattern
from cellqc.segmentation.trainable.training_patches import TrainingPatches

# Increment this when the same weights give a different segmentation.
VERSION = 2
# The cell type is smoothed at this scale.
CELL_TYPE_SIGMA_PATCHES = 1.0
_MIN_PROBABILITY = 1e-5


@dataclass(frozen=True, eq=False)
class PaintedMap:
    """A `SemanticSegmenter`. `prior_matrix` distributes each class of `base` over `classes`;
    `coefficients` and `intercepts` correct the logits.

    It was trained on `field_count` annotated fields, which were read with `load_settings`.
    """

    classes: tuple[SegmentationClass, ...]
    base: PretrainedSegmenter
    prior_matrix: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray
    field_count: int = 0
    name: str = "Painted map"
    version: int = 1
    load_settings: LoadSettings = field(default_factory=LoadSettings)

    is_pixel_classifier = True

    @property
    def title(self) -> str:
        return f"{self.name}, version {self.version}"

    @property
    def encoder(self) -> Encoder:
        return self.base.encoder

    @property
    def provenance(self) -> dict[str, Any]:
        digest = hashlib.sha256(
            b"".join(array.tobytes() for array in (self.prior_matrix, self.coefficients, self.intercepts))
        )
        classes = [[pixel_class.name, pixel_class.role] for pixel_class in self.classes]
        return {"painted": [VERSION, digest.hexdigest()], "classes": classes, **self.base.provenance}

    def predict_probabilities(self, tokens: FieldTokens) -> np.ndarray:
        """Return rows × columns × classes, on the token grid."""
        logits = compute_log_prior(self.base.predict_logits(tokens).probabilities, self.prior_matrix)
        if not self.field_count:
            return softmax(logits, axis=2)
        correction = (
            np.stack([to_float32(row) @ self.coefficients for row in tokens.values]) + self.intercepts
        )
        basis = build_pattern_basis(tokens.visible.shape)
        probabilities = softmax(logits + correction - basis @ fit_tile_pattern(correction, basis), axis=2)
        smoothed = (
            cv2.GaussianBlur(probabilities, (0, 0), CELL_TYPE_SIGMA_PATCHES)[..., self._is_cell_class] + 1e-20
        )
        cell_probability = probabilities[..., self._is_cell_class].sum(axis=2, keepdims=True)
        probabilities[..., self._is_cell_class] = (
            cell_probability * smoothed / smoothed.sum(axis=2, keepdims=True)
        )
        return probabilities

    def predict_class_ids(self, patches: TrainingPatches) -> np.ndarray:
        """Return the most probable class id, from 1, of each of `patches`, without spatial smoothing."""
        correction = (
            patches.values.astype(np.float32) @ self.coefficients + self.intercepts if self.field_count else 0
        )
        return (compute_log_prior(patches.pretrained_probabilities, self.prior_matrix) + correction).argmax(
            axis=1
        ) + 1

    def segment(self, image: ImageData, tokens: FieldTokens | None = None) -> SemanticSegmentation:
        tokens = tokens or get_field_tokens(image, self.encoder)
        patch_logits, probabilities = self.base.predict_logits(tokens), self.predict_probabilities(tokens)
        # The pretrained segmenter locates cells within a patch, so the correction only shifts its log-odds.
        background_probabilities = np.stack(
            [patch_logits.probabilities[..., 0], probabilities[..., ~self._is_cell_class].sum(axis=2)]
        )
        pretrained_logit, corrected_logit = logit(
            background_probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        )
        cell_probability = patch_logits.compute_cell_probability(
            pretrained_logit - corrected_logit if self.field_count else 0
        )
        segmentation = upsample_segmentation(
            image,
            probabilities,
            self.classes,
            cell_probability=cell_probability,
            edge_network=self.base.edges,
        )
        # Unreadable patches stay uncertain, except where the correction has changed their prediction.
        unreadable = (
            patch_logits.unreadable_probability
            * tokens.visible
            * (1 - np.abs(background_probabilities[0] - background_probabilities[1]))
        )
        is_uncertain = (
            segmentation.is_uncertain or unreadable.sum() > MAX_UNREADABLE_FRACTION * tokens.visible.sum()
        )
        return replace(
            segmentation,
            uncertainty=np.maximum(segmentation.uncertainty, unreadable),
            is_uncertain=bool(is_uncertain),
        )

    @property
    def _is_cell_class(self) -> np.ndarray:
        return np.array([pixel_class.role != "ground" for pixel_class in self.classes])


def compute_log_prior(pretrained_probabilities: np.ndarray, prior_matrix: np.ndarray) -> np.ndarray:
    """Return the log-probabilities of a pixel classifier's classes before its correction."""
    return np.log(np.maximum(pretrained_probabilities @ prior_matrix, 1e-25))
