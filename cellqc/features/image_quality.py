"""Image quality after overlay removal, for the quality thresholds and the confounder check."""

from dataclasses import dataclass

import numpy as np

from cellqc.features.normalization import remove_overlays
from cellqc.features.quality_metrics import QualityMetrics, compute_quality_metrics
from cellqc.io.image_data import ImageData
from cellqc.io.region import memoize_on


@dataclass(frozen=True)
class ImageQuality:
    metrics: QualityMetrics
    # The mean gray level, and the fraction of the image that was inpainted.
    brightness: float
    overlay_fraction: float


def get_quality_metrics(image: ImageData) -> QualityMetrics:
    """Return the quality metrics, memoized on `image`."""
    return memoize_on(image, "condition", lambda: compute_quality_metrics(image))


def measure_image_quality(image: ImageData) -> ImageQuality:
    clean_image, visible = remove_overlays(image)
    overlay_fraction = 1 - np.count_nonzero(visible) / visible.size
    return ImageQuality(
        get_quality_metrics(clean_image), float(clean_image.gray.mean()), float(overlay_fraction)
    )
