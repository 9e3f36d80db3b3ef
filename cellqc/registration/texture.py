"""The contrast normalization and the correlation by which images are compared."""

import cv2
import numpy as np


def normalize_contrast(detail: np.ndarray, floor: float) -> np.ndarray:
    """Divide the band-pass image `detail` by its local amplitude, so that strong edges do not dominate.

    Areas with less than `floor` of the mean energy stay faint.
    """
    energy = cv2.blur(detail**2, (17, 17))
    return detail / np.sqrt(np.maximum(energy, 0) + floor * energy.mean() + 0.1)


def compute_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """The normalized correlation of two band-pass arrays, whose means are already zero."""
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))
