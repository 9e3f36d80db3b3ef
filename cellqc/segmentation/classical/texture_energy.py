"""Maps of the fine texture that packed cells have and bare plastic lacks."""

from dataclasses import dataclass

import cv2
import numpy as np

from cellqc.core.cached_property import lockless_cached_property

EPSILON = 1e-9


def apply_gaussian_blur(image: np.ndarray, sigma: float) -> np.ndarray:
    size = 2 * int(np.ceil(2.5 * sigma)) + 1
    return cv2.GaussianBlur(image, (size, size), sigma)


@dataclass(frozen=True)
class TextureStatistics:
    """Texture statistics of a part of the field, independent of its brightness."""

    log_contrast: float
    # Cell-sized detail over pixel-sized detail: about 0.45 for camera noise.
    structure_ratio: float
    # Coarse detail over cell-sized detail: high for specks and smears on bare plastic.
    coarseness: float
    # Above 0 for thin bright borders between cells, below 0 for dark specks of coating.
    skew: float
    # The range of the central 96% over the median magnitude: 6.1 for any Gaussian noise.
    tail_ratio: float

    @property
    def is_background(self) -> bool:
        """Whether it is camera noise, or a few specks on empty background."""
        return self.structure_ratio < 0.6 or self.tail_ratio > 15

    @property
    def is_too_fine(self) -> bool:
        """Whether the cells are so small that only their bright borders distinguish them from noise."""
        return self.structure_ratio < 0.7 and self.skew > 0.1 and self.tail_ratio < 8

    @property
    def is_too_coarse(self) -> bool:
        """Whether the cells are so large that their flat cytoplasm would be classified as background."""
        return (
            self.structure_ratio > 1.5
            and self.coarseness > 1.05
            and self.tail_ratio < 9
            and self.log_contrast > -5.3
        )

    @property
    def is_cells(self) -> bool:
        """Whether it is cell texture by absolute thresholds, for a field with no background to compare
        with.
        """
        if self.structure_ratio < 0.8 or self.log_contrast < -5.3:
            return False
        if self.log_contrast > -3.8:
            return True
        has_bright_borders = self.skew > 0.1 and self.tail_ratio < 10
        return has_bright_borders or (
            self.coarseness < 0.65 and self.skew > -0.1 and 6.4 < self.tail_ratio < 8
        )


class TextureMaps:
    """Texture maps of one grayscale image, relative to the local illumination."""

    def __init__(self, gray: np.ndarray) -> None:
        illumination = cv2.blur(cv2.blur(gray, (39, 39)), (39, 39))
        self._normalized = gray / (illumination + np.float32(0.02 * gray.mean() + EPSILON))
        self._smoothed = apply_gaussian_blur(self._normalized, 2)
        self._cell_band = apply_gaussian_blur(self._normalized, 0.7) - self._smoothed
        x, y = (cv2.Sobel(self._cell_band, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
        self._structure_tensor = [apply_gaussian_blur(component, 2.2) for component in (x * x, y * y, x * y)]

    @lockless_cached_property
    def log_contrast(self) -> np.ndarray:
        """The log contrast in the weakest direction, which is low for edges and spindle-shaped cells."""
        mean, half_difference = _compute_eigenvalue_terms(*self._structure_tensor)
        return 0.5 * np.log(np.maximum(mean - half_difference, EPSILON))

    @lockless_cached_property
    def alignment(self) -> np.ndarray:
        """The structure tensor's coherence: 0 for isotropic detail, and 1 for parallel detail."""
        mean, half_difference = _compute_eigenvalue_terms(
            *(apply_gaussian_blur(component, 4.5) for component in self._structure_tensor)
        )
        return half_difference / (mean + EPSILON)

    @lockless_cached_property
    def packing(self) -> np.ndarray:
        """High where texture is strong, fine and isotropic, which distinguishes a colony from feeders."""
        fine, coarse = (
            apply_gaussian_blur(np.abs(band), 5) + EPSILON for band in (self._cell_band, self._coarse_band)
        )
        return apply_gaussian_blur(self.log_contrast, 4) + np.log(fine / coarse) - 3 * self.alignment

    @lockless_cached_property
    def _fine_band(self) -> np.ndarray:
        return self._normalized - apply_gaussian_blur(self._normalized, 0.8)

    @lockless_cached_property
    def _coarse_band(self) -> np.ndarray:
        return self._smoothed - apply_gaussian_blur(self._smoothed, 4.6)

    def compute_statistics(self, mask: np.ndarray) -> TextureStatistics:
        indices = np.flatnonzero(mask)
        indices = indices[:: len(indices) // 20_000 + 1]
        bands = self._fine_band, self._cell_band, self._coarse_band
        finest, detail, coarse = (np.median(np.abs(band.flat[indices])) + EPSILON for band in bands)
        low, median, high = np.quantile(self._cell_band.flat[indices], [0.02, 0.5, 0.98])
        return TextureStatistics(
            log_contrast=float(np.median(self.log_contrast.flat[indices])),
            structure_ratio=detail / finest,
            coarseness=coarse / detail,
            skew=(high + low - 2 * median) / (high - low + EPSILON),
            tail_ratio=(high - low) / detail,
        )


def _compute_eigenvalue_terms(
    xx: np.ndarray, yy: np.ndarray, xy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of a structure tensor's two eigenvalues, and half their difference."""
    return (xx + yy) / 2, cv2.magnitude((xx - yy) / 2, xy)
