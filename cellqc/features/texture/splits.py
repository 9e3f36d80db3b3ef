"""The region methods of Nanni et al. 2016. Each splits an image in two, and each side is a mask."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
import pywt
from scipy.fft import dctn, idctn

from cellqc.features.texture.derived import MIN_INTENSITY_RANGE, WAVELET, WAVELET_BANDS, stretch_contrast

NamedMasks = Iterator[tuple[str, np.ndarray]]


def split_by_edges(image: np.ndarray) -> NamedMasks:
    squared_gradient = cv2.Sobel(image, -1, 1, 0) ** 2 + cv2.Sobel(image, -1, 0, 1) ** 2
    yield "edges", squared_gradient > 4 * squared_gradient.mean()


def split_by_saliency(image: np.ndarray) -> NamedMasks:
    spectrum = dctn(image, norm="ortho")
    signature = idctn(np.sign(spectrum) * (np.abs(spectrum) > MIN_INTENSITY_RANGE), norm="ortho")
    saliency_map = stretch_contrast(cv2.GaussianBlur(signature**2, (0, 0), 2))
    for threshold in (0.5, 0.7):
        yield f"saliency over {threshold}", saliency_map > 255 * threshold


def split_by_wavelet_details(image: np.ndarray) -> NamedMasks:
    # The transform pads each band, which would shift the mask against the image.
    padding = (pywt.Wavelet(WAVELET).dec_len - 2) / 4
    image_to_band = np.array([[0.5, 0, padding - 0.25], [0, 0.5, padding - 0.25]])
    for name, band in zip(WAVELET_BANDS, pywt.dwt2(image, WAVELET)[1], strict=True):
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        resized = cv2.warpAffine(stretch_contrast(band), image_to_band, image.shape[::-1], flags=flags)
        yield f"high {name} detail", resized > resized.mean()


def split_by_difference_of_gaussians(image: np.ndarray) -> NamedMasks:
    yield (
        "positive DoG",
        cv2.GaussianBlur(image, (0, 0), 1) - cv2.GaussianBlur(image, (0, 0), 2) > MIN_INTENSITY_RANGE,
    )


REGION_METHODS: dict[str, tuple[Callable[[np.ndarray], NamedMasks], ...]] = {
    "edge": (split_by_edges,),
    "saliency": (split_by_saliency,),
    "wavelet": (split_by_wavelet_details,),
    "dog": (split_by_difference_of_gaussians,),
    "all": (split_by_edges, split_by_saliency, split_by_wavelet_details),
    # Like "all", plus the whole image as an additional member.
    "all+o": (split_by_edges, split_by_saliency, split_by_wavelet_details),
}
