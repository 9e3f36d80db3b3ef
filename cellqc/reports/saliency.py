"""A saliency map overlaid on an image."""

import cv2
import numpy as np

from cellqc.reports.colors import YELLOW, hex_to_rgb

_OPACITY = 0.6


def draw_saliency(rgb: np.ndarray, saliency: np.ndarray) -> np.ndarray:
    """Overlay `saliency`, a grid of any size on 0–1. `rgb` is dimmed so that yellow is visible on a bright
    field.
    """
    resized = cv2.resize(saliency.astype(np.float32), rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    alpha = _OPACITY * np.clip(resized, 0, 1)[..., None]
    return (0.75 * rgb * (1 - alpha) + np.array(hex_to_rgb(YELLOW)) * alpha).astype(np.uint8)
