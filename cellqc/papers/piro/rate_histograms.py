"""Histograms of rate-coded contrast in a cell's nucleus and outer region (Piro 2012)."""

import cv2
import numpy as np

from cellqc.io.region import Region
from cellqc.segmentation.classical.cells import split_core_and_outer

GAIN_HZ = 2000.0
REFRACTORY_SECONDS = 0.005
MAX_RATE_HZ = 1 / REFRACTORY_SECONDS


def compute_firing_rate(contrast: np.ndarray) -> np.ndarray:
    """Return the rate in Hz, from 0 toward 200; a `contrast` of 0.1 gives 100.

    The absolute value is used, since the formula has a pole at a negative contrast.
    """
    drive = GAIN_HZ * np.abs(contrast)
    return drive / (1 + REFRACTORY_SECONDS * drive)


def compute_contrast(image: np.ndarray, scale: int) -> np.ndarray:
    """Return the difference of Gaussians with σ = 0.5·2^(scale−1) and three times that."""
    center_sigma = 0.5 * 2 ** (scale - 1)
    center, surround = (
        cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)
        for sigma in (center_sigma, 3 * center_sigma)
    )
    return center - surround


def compute_rate_histograms(region: Region, scale: int = 5, bins: int = 32) -> np.ndarray:
    """Return the nucleus histogram, then the outer region's. Each sums to 1, or to 0 without pixels."""
    bin_indices = (_get_firing_rates(region, scale) * (bins / MAX_RATE_HZ)).astype(np.intp)
    histograms = [np.bincount(bin_indices[mask], minlength=bins) for mask in split_core_and_outer(region)]
    return np.concatenate([histogram / max(histogram.sum(), 1) for histogram in histograms])


def render_rate_images(region: Region, scale: int = 5, bins: int = 32) -> dict[str, np.ndarray]:
    """Return the firing rates that the histograms count, as uint8 images by caption."""
    scaled_rates = (_get_firing_rates(region, scale) * (255 / MAX_RATE_HZ)).astype(np.uint8)
    nucleus_mask, outer_mask = split_core_and_outer(region)
    return {
        "Contrast in the nucleus": scaled_rates * nucleus_mask,
        "Contrast in the outer region": scaled_rates * outer_mask,
    }


def _get_firing_rates(region: Region, scale: int) -> np.ndarray:
    # The whole field is filtered, so that a cell's bounding box adds no edge of its own.
    rates = region.memoize_on_field(
        ("firing rate", scale), lambda: compute_firing_rate(compute_contrast(region.field.gray / 255, scale))
    )
    return rates if region.object_mask is None else rates[region.object_mask.box]
