"""Image quality metrics: contrast, saturation and focus."""

from dataclasses import dataclass

import cv2
import numpy as np

from cellqc.io.image_data import ImageData

_SATURATION_LEVEL = 254
# Pure noise of unit variance leaves about this much in the coarse band.
_NOISE_IN_COARSE_BAND = 0.1


@dataclass(frozen=True)
class QualityMetrics:
    # Coarse detail as a fraction of the brightness, and as a multiple of what pixel noise alone would give.
    contrast: float
    structure: float
    # The fraction of pixels at the top of the range.
    saturated_fraction: float
    # Fine detail over coarse detail, which does not depend on exposure.
    focus: float


def compute_quality_metrics(image: ImageData) -> QualityMetrics:
    """Measure detail in the bands of a Laplacian pyramid, which excludes uneven illumination."""
    pyramid_level, band_rms = image.gray, []
    for _ in range(4):
        next_level = cv2.pyrDown(pyramid_level)
        band_norm = cv2.norm(
            pyramid_level, cv2.pyrUp(next_level, dstsize=pyramid_level.shape[::-1]), cv2.NORM_L2
        )
        band_rms.append(band_norm / np.sqrt(pyramid_level.size))
        pyramid_level = next_level
    coarse_rms = float(np.hypot(band_rms[2], band_rms[3]))
    return QualityMetrics(
        contrast=coarse_rms / max(float(pyramid_level.mean()), 1e-6),
        structure=coarse_rms / max(_NOISE_IN_COARSE_BAND * float(band_rms[0]), 1e-6),
        saturated_fraction=float(np.count_nonzero(image.gray >= _SATURATION_LEVEL) / image.gray.size),
        focus=float(band_rms[1]) / max(coarse_rms, 1e-6),
    )
