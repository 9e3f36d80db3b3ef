"""The coarse spatial layout of intensities, invariant to rotation, mirroring and gain."""

import cv2
import numpy as np

from cellqc.features.texture.derived import MIN_INTENSITY_RANGE, compute_gradients
from cellqc.io.region import Region

THUMBNAIL_SIDE = 48
RING_COUNT = 12
INTENSITY_BAND_QUANTILES = (0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97)

_Y, _X = (np.mgrid[:THUMBNAIL_SIDE, :THUMBNAIL_SIDE] - (THUMBNAIL_SIDE - 1) / 2) / (THUMBNAIL_SIDE / 2)
_RADIUS = np.hypot(_X, _Y)
_RING_INDEX = np.minimum(_RADIUS * RING_COUNT, RING_COUNT).astype(int)


def compute_layout_features(region: Region) -> dict[str, np.ndarray]:
    """Return intensity and gradients per concentric ring, and radius, gradients and color per intensity
    band.
    """
    gray = _make_thumbnail(region.image.gray)
    gray = (gray - gray.mean()) / max(gray.std(), MIN_INTENSITY_RANGE)
    gradient_x, gradient_y = compute_gradients(gray)
    radial_gradient = np.abs(gradient_x * _X + gradient_y * _Y) / _RADIUS
    tangential_gradient = np.abs(gradient_x * _Y - gradient_y * _X) / _RADIUS
    ring_means = _compute_zone_means(
        _RING_INDEX, RING_COUNT + 1, gray, gray**2, radial_gradient, tangential_gradient
    )
    ring_means[1] = np.sqrt(np.maximum(ring_means[1] - ring_means[0] ** 2, 0))

    smoothed = cv2.GaussianBlur(gray, (0, 0), 1)
    band_indices = np.searchsorted(np.quantile(smoothed, INTENSITY_BAND_QUANTILES), smoothed)
    planes = [
        smoothed,
        _RADIUS,
        np.hypot(gradient_x, gradient_y),
        np.abs(gray - smoothed),
        *_compute_chromaticity(region),
    ]
    return {
        "rings": ring_means.ravel(),
        "tones": _compute_zone_means(band_indices, len(INTENSITY_BAND_QUANTILES) + 1, *planes).ravel(),
    }


def _make_thumbnail(image: np.ndarray) -> np.ndarray:
    # Area interpolation is only valid for downsampling, so downsample first and then upsample.
    shrunk = cv2.resize(
        image, [min(side, THUMBNAIL_SIDE) for side in image.shape[1::-1]], interpolation=cv2.INTER_AREA
    )
    return cv2.resize(shrunk.astype(np.float32), (THUMBNAIL_SIDE, THUMBNAIL_SIDE))


def _compute_chromaticity(region: Region) -> np.ndarray:
    """Return the deviation of the red, green and blue fractions from those of gray."""
    if region.image.kind in ("grey", "channels"):
        return np.zeros((3, THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    channels = _make_thumbnail(region.image.rgb).transpose(2, 0, 1)
    return (channels - channels.mean(axis=0)) / np.maximum(channels.sum(axis=0), MIN_INTENSITY_RANGE)


def _compute_zone_means(zones: np.ndarray, zone_count: int, *planes: np.ndarray) -> np.ndarray:
    sums = [np.bincount(zones.ravel(), plane.ravel(), zone_count) for plane in planes]
    return np.array(sums) / np.maximum(np.bincount(zones.ravel(), minlength=zone_count), 1)
