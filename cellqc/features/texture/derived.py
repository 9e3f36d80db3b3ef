"""The preprocessing methods of Nanni et al. 2016. Each derives images that are described separately."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
import pywt

DerivedImages = Iterator[tuple[str, np.ndarray]]

WAVELET = "db4"
WAVELET_BANDS = ("horizontal", "vertical", "diagonal")
ORIENTATION_COUNT = 3
ORIENTATION_CELL_SIZE = 7
# In gray levels. A smaller range is rounding error, which must not be amplified into texture.
MIN_INTENSITY_RANGE = 1e-2


def stretch_contrast(image: np.ndarray) -> np.ndarray:
    """Rescale `image` to 0–255. A flat image becomes 0."""
    low, high = image.min(), image.max()
    return (image - low) * np.float32(255 / (high - low) if high - low > MIN_INTENSITY_RANGE else 0)


def compute_gradients(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the central differences along x and y."""
    return cv2.Sobel(image, -1, 1, 0, ksize=1), cv2.Sobel(image, -1, 0, 1, ksize=1)


def iter_original(image: np.ndarray) -> DerivedImages:
    yield "original", image


def iter_blurred_images(image: np.ndarray) -> DerivedImages:
    for size in (3, 5):
        yield f"blur {size}", cv2.GaussianBlur(image, (size, size), 1)


def iter_wavelet_bands(image: np.ndarray, level_count: int = 1) -> DerivedImages:
    for level in range(1, level_count + 1):
        image, details = pywt.dwt2(image, WAVELET)
        for name, band in zip(("approximation", *WAVELET_BANDS), (image, *details), strict=True):
            yield f"wavelet {level} {name}", stretch_contrast(band)


def iter_orientation_planes(image: np.ndarray) -> DerivedImages:
    magnitude, angle = cv2.cartToPolar(*compute_gradients(image))
    bin_position = angle * np.float32(ORIENTATION_COUNT / (2 * np.pi))
    for plane in range(ORIENTATION_COUNT):
        bin_distance = np.abs(bin_position - plane)
        weight = np.maximum(1 - np.minimum(bin_distance, ORIENTATION_COUNT - bin_distance), 0)
        summed = cv2.boxFilter(
            magnitude * weight, -1, (ORIENTATION_CELL_SIZE, ORIENTATION_CELL_SIZE), normalize=False
        )
        yield f"orientation {plane + 1}", stretch_contrast(summed)


def iter_gabor_responses(image: np.ndarray) -> DerivedImages:
    for scale in range(4):
        frequency = 0.25 / np.sqrt(2) ** scale
        sigma = 0.56 / frequency
        offsets = np.arange(-np.ceil(3 * sigma), np.ceil(3 * sigma) + 1)
        envelope = np.exp(-(offsets**2) / (2 * sigma**2))
        # Normalize to keep the response in gray levels, the unit of `MIN_INTENSITY_RANGE`.
        envelope /= envelope.sum()
        for degrees in (0, 45, 90, 135):
            direction = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
            kernel_x, kernel_y = (
                envelope * np.exp(2j * np.pi * frequency * component * offsets) for component in direction
            )
            # cos(a + b) = cos a·cos b − sin a·sin b, so the kernel is two separable ones.
            response = cv2.sepFilter2D(image, -1, kernel_x.real.copy(), kernel_y.real.copy())
            if degrees % 90:
                response = cv2.subtract(
                    response, cv2.sepFilter2D(image, -1, kernel_x.imag.copy(), kernel_y.imag.copy())
                )
            yield f"Gabor {scale + 1} at {degrees}°", stretch_contrast(response)


def _combine_with_blurs(
    *preprocessings: Callable[[np.ndarray], DerivedImages],
) -> Callable[[np.ndarray], DerivedImages]:
    """Return a method that applies `preprocessings` to the image and to two blurred copies."""

    def derive(image: np.ndarray) -> DerivedImages:
        for prefix, base_image in [
            ("", image),
            *((f"{name}, ", blurred) for name, blurred in iter_blurred_images(image)),
        ]:
            for preprocess in preprocessings:
                yield from ((prefix + name, derived_image) for name, derived_image in preprocess(base_image))

    return derive


PREPROCESSINGS: dict[str, Callable[[np.ndarray], DerivedImages]] = {
    "o": iter_original,
    "wa": iter_wavelet_bands,
    "wah": lambda image: iter_wavelet_bands(image, level_count=2),
    "or": iter_orientation_planes,
    "ga": iter_gabor_responses,
    "mrs": iter_blurred_images,
    "comb": _combine_with_blurs(iter_wavelet_bands, iter_orientation_planes, iter_gabor_responses),
    "o+wa+or": _combine_with_blurs(iter_original, iter_wavelet_bands, iter_orientation_planes),
}
