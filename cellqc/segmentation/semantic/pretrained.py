"""The pretrained segmenter, which needs no annotations: background, colony and other cells."""

import struct
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import expit

from cellqc import registry
from cellqc.core.cached_property import lockless_cached_property
from cellqc.encoders.base import Encoder, get_encoder
from cellqc.encoders.field_tokens import FieldTokens, get_field_tokens, get_tokens_provenance
from cellqc.encoders.view import get_field_view, resize_pixels
from cellqc.io.image_data import ImageData
from cellqc.io.region import memoize_on
from cellqc.segmentation.classical.texture_energy import apply_gaussian_blur
from cellqc.segmentation.semantic import upsampling
from cellqc.segmentation.semantic.edge_refinement import SUBPIXELS_PER_PATCH
from cellqc.segmentation.semantic.perceptron import Perceptron, load_bundled_network
from cellqc.segmentation.semantic.result import SegmentationClass, SemanticSegmentation

CLASSES = (
    SegmentationClass("ground", "ground"),
    SegmentationClass("colony", "colony"),
    SegmentationClass("other cells", "other"),
)
# The head's outputs: whether each subpixel of the patch is cells, whether the cells are colony, and whether
# the patch is too blurred or too unlike a culture to segment.
CELL_OUTPUTS, COLONY_OUTPUT, UNREADABLE_OUTPUT = (
    np.s_[: SUBPIXELS_PER_PATCH**2],
    SUBPIXELS_PER_PATCH**2,
    SUBPIXELS_PER_PATCH**2 + 1,
)
# The cell type is smoothed at this scale.
CELL_TYPE_SIGMA_PATCHES = 1.2
# A context of only cells, or only background, at this scale shifts the log-odds by this much.
CONTEXT_SIGMA_PATCHES, CONTEXT_LOG_ODDS = 8, 1.5
# A segmentation is uncertain when more than this fraction of the field is unreadable.
MAX_UNREADABLE_FRACTION = 0.25
# The log-odds of cells that a sensitivity of 1 adds.
SENSITIVITY_LOG_ODDS = 2.5
_GRID_HEADER = struct.Struct("<2i")


@dataclass(frozen=True, eq=False)
class PatchLogits:
    """The head's outputs for a field, rows × columns × outputs. It is a thirtieth the size of the tokens."""

    logits: np.ndarray

    @lockless_cached_property
    def probabilities(self) -> np.ndarray:
        """Rows × columns × classes."""
        cell_probability = resize_pixels(self.compute_cell_probability(), self.logits.shape[:2])
        weight = cell_probability + np.float32(1e-3)
        colony_probability = apply_gaussian_blur(
            self._compute_probability(COLONY_OUTPUT) * weight, CELL_TYPE_SIGMA_PATCHES
        ) / apply_gaussian_blur(weight, CELL_TYPE_SIGMA_PATCHES)
        return np.dstack(
            [
                1 - cell_probability,
                cell_probability * colony_probability,
                cell_probability * (1 - colony_probability),
            ]
        ).clip(0, 1)

    @property
    def unreadable_probability(self) -> np.ndarray:
        return self._compute_probability(UNREADABLE_OUTPUT)

    def compute_cell_probability(self, log_odds_offset: float | np.ndarray = 0.0) -> np.ndarray:
        """Return the probability of cells at each subpixel. `log_odds_offset` is a scalar, or one value
        per token.
        """
        row_count, column_count = self.logits.shape[:2]
        subpixels = self._compute_probability(
            CELL_OUTPUTS, (self._context_log_odds + log_odds_offset)[..., None]
        ).reshape(row_count, column_count, SUBPIXELS_PER_PATCH, SUBPIXELS_PER_PATCH)
        return subpixels.swapaxes(1, 2).reshape(
            row_count * SUBPIXELS_PER_PATCH, column_count * SUBPIXELS_PER_PATCH
        )

    def to_bytes(self) -> bytes:
        return _GRID_HEADER.pack(*self.logits.shape[:2]) + self.logits.astype("<f2").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> "PatchLogits":
        return cls(
            np.frombuffer(data, "<f2", offset=_GRID_HEADER.size).reshape(*_GRID_HEADER.unpack_from(data), -1)
        )

    @lockless_cached_property
    def _context_log_odds(self) -> np.ndarray:
        """A prior from the surrounding patches, because the head sees only one patch at a time."""
        context_probability = apply_gaussian_blur(
            self._compute_probability(CELL_OUTPUTS).mean(axis=2), CONTEXT_SIGMA_PATCHES
        )
        return CONTEXT_LOG_ODDS * (2 * context_probability - 1) ** 3

    def _compute_probability(
        self, output_index: int | slice, log_odds_offset: float | np.ndarray = 0.0
    ) -> np.ndarray:
        return expit(
            self.logits[..., output_index].astype(np.float32) + np.asarray(log_odds_offset, np.float32)
        )


def get_pretrained_encoder() -> Encoder:
    """The encoder to whose tokens the shipped networks were fitted."""
    encoder_name = registry.get_segmenter(registry.DEFAULT_SEGMENTER).encoder
    assert encoder_name
    return get_encoder(encoder_name)


@dataclass(frozen=True, eq=False)
class PretrainedSegmenter:
    """A `SemanticSegmenter` and `TwoStageSegmenter` whose two networks are bundled with the package.

    `sensitivity` runs from -1 (only the clearest cells) to 1 (faint ones too). The patch logits do not
    depend on it.
    """

    head: Perceptron
    edges: Perceptron
    sensitivity: float = 0.0
    classes: tuple[SegmentationClass, ...] = CLASSES
    encoder: Encoder = field(default_factory=get_pretrained_encoder)

    title = "Built-in map"
    is_pixel_classifier = False

    @property
    def provenance(self) -> dict[str, Any]:
        return {
            "built_in": [self.head.sha256, self.edges.sha256],
            "sensitivity": float(self.sensitivity),
            "drawing": upsampling.VERSION,
            "tokens": get_tokens_provenance(self.encoder),
        }

    def predict_log_probabilities(self, tokens: FieldTokens) -> np.ndarray:
        """Rows × columns × classes of log-probabilities."""
        return np.log(np.maximum(self.predict_logits(tokens).probabilities, 1e-4))

    def predict_logits(self, tokens: FieldTokens) -> PatchLogits:
        return memoize_on(tokens, self.head, lambda: PatchLogits(self.head(tokens.values).astype(np.float16)))

    def decode_logits(self, image: ImageData, patch_logits: PatchLogits) -> SemanticSegmentation:
        cell_probability = patch_logits.compute_cell_probability(SENSITIVITY_LOG_ODDS * self.sensitivity)
        segmentation = upsampling.upsample_segmentation(
            image,
            patch_logits.probabilities,
            CLASSES,
            cell_probability=cell_probability,
            edge_network=self.edges,
        )
        visible = get_field_view(image, self.encoder.patch_size).visible_patches
        unreadable = patch_logits.unreadable_probability * visible
        is_uncertain = segmentation.is_uncertain or unreadable.sum() > MAX_UNREADABLE_FRACTION * visible.sum()
        return replace(
            segmentation,
            uncertainty=np.maximum(segmentation.uncertainty, unreadable),
            is_uncertain=bool(is_uncertain),
        )

    def segment(self, image: ImageData, tokens: FieldTokens | None = None) -> SemanticSegmentation:
        return self.decode_logits(image, self.predict_logits(tokens or get_field_tokens(image, self.encoder)))

    def get_logits_provenance(self) -> dict[str, Any]:
        return replace(self, sensitivity=0.0).provenance

    def compute_logits(self, tokens: FieldTokens) -> bytes:
        return self.predict_logits(tokens).to_bytes()

    def segment_from_logits(self, image: ImageData, logits: bytes) -> SemanticSegmentation:
        return self.decode_logits(image, PatchLogits.from_bytes(logits))


def create_pretrained_segmenter(encoder: Encoder, sensitivity: float = 0.0) -> PretrainedSegmenter:
    return PretrainedSegmenter(
        load_bundled_network("head"), load_bundled_network("edges"), sensitivity, encoder=encoder
    )


def load_pretrained_segmenter(sensitivity: float = 0.0) -> PretrainedSegmenter:
    return create_pretrained_segmenter(get_pretrained_encoder(), sensitivity)
