"""Input quality checks, with thresholds fitted on the training images. They apply regardless of the
probabilities.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cellqc.core.types import ReviewCause
from cellqc.extraction.cached_image import ImageProperties
from cellqc.features.quality_metrics import QualityMetrics

BLANK_MESSAGE = "The image is blank or nearly so."
SATURATED_MESSAGE = "Much of the image is saturated (pure white). Lower the exposure."
BLURRED_MESSAGE = "The image is badly out of focus."
UNFAMILIAR_MESSAGE = "The image is unlike those the model was trained on."
_MAX_PIXEL_SIZE_RATIO = 1.15


class ReviewReason(NamedTuple):
    """Why a result goes to review: a code and a user-facing message."""

    cause: ReviewCause
    message: str


@dataclass(frozen=True)
class InputQualityThresholds:
    max_distance: float
    min_contrast: float = 0.0
    min_structure: float = 0.0
    max_saturated_fraction: float = 1.0
    min_focus: float = 0.0
    pixel_sizes_um: tuple[float, ...] = ()

    def find_review_reason(self, metrics: QualityMetrics, pixel_size_um: float | None) -> ReviewReason | None:
        """Return the first check that a field with these `metrics` and `pixel_size_um` fails, or None."""
        if metrics.saturated_fraction > self.max_saturated_fraction:
            return ReviewReason("saturated", SATURATED_MESSAGE)
        if metrics.contrast < self.min_contrast or metrics.structure < self.min_structure:
            return ReviewReason("blank", BLANK_MESSAGE)
        if metrics.focus < self.min_focus:
            return ReviewReason("blurred", BLURRED_MESSAGE)
        if pixel_size_um and self.pixel_sizes_um:
            nearest_size = min(
                self.pixel_sizes_um, key=lambda trained_size: abs(np.log(trained_size / pixel_size_um))
            )
            if max(nearest_size / pixel_size_um, pixel_size_um / nearest_size) > _MAX_PIXEL_SIZE_RATIO:
                return ReviewReason(
                    "pixel_size",
                    f"Its pixels are {pixel_size_um:.3g} µm, but the model learnt at {nearest_size:.3g} µm. Check the objective.",
                )
        return None


def fit_quality_thresholds(
    image_properties: Sequence[ImageProperties],
    out_of_fold_distances: np.ndarray,
    sample_size: float = np.inf,
) -> InputQualityThresholds:
    """Fit thresholds well outside the training range. They use quantiles, so a few outliers do not move
    them. A small `sample_size` understates the largest distance, so it widens that threshold.
    """
    median_distance, upper_distance = np.quantile(out_of_fold_distances, [0.5, 0.98])
    max_distance = float(min((1.15 + 1 / sample_size) * upper_distance, 3 * median_distance or np.inf))
    if not image_properties:
        return InputQualityThresholds(max_distance)

    qualities = [properties.quality.metrics for properties in image_properties]
    contrast = float(np.quantile([quality.contrast for quality in qualities], 0.05))
    structure = float(np.quantile([quality.structure for quality in qualities], 0.05))
    saturated = float(np.quantile([quality.saturated_fraction for quality in qualities], 0.95))
    focus = float(np.quantile([quality.focus for quality in qualities], 0.05))
    return InputQualityThresholds(
        max_distance,
        min_contrast=max(1e-5, min(0.003, 0.25 * contrast)),
        min_structure=min(1.5, 0.8 * structure),
        max_saturated_fraction=min(0.98, saturated + 0.15),
        min_focus=0.6 * focus,
        pixel_sizes_um=tuple(
            sorted(
                {
                    float(f"{properties.pixel_size_um:.3g}")
                    for properties in image_properties
                    if properties.pixel_size_um
                }
            )
        ),
    )
