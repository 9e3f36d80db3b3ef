"""COLORS: the color baseline for the texture descriptors."""

import cv2
import numpy as np

from cellqc.io.region import Region

INTENSITY_LEVELS = np.arange(256) / 255


def compute_color_features(region: Region) -> np.ndarray:
    """Return, for red, green and blue on 0–1: mean, homogeneity, SD, central moments 3 to 5, and 8 bins."""
    pixels = cv2.convertScaleAbs(region.image.rgb)
    mask = None if region.object_mask is None else region.object_mask.mask.astype(np.uint8)
    features = []
    for channel in range(3):
        counts = cv2.calcHist([pixels], [channel], mask, [256], [0, 256]).ravel().astype(float)
        frequencies = counts / counts.sum()
        mean = frequencies @ INTENSITY_LEVELS
        variance, *higher_moments = (
            frequencies @ (INTENSITY_LEVELS - mean) ** power for power in range(2, 6)
        )
        features += [
            mean,
            frequencies @ frequencies,
            np.sqrt(variance),
            *higher_moments,
            *frequencies.reshape(8, -1).sum(axis=1),
        ]
    return np.array(features)
