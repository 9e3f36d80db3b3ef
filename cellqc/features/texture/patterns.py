"""Local binary patterns and their variants, which encode neighbors on a circle."""

from collections.abc import Iterator, Sequence

import numpy as np

from cellqc.features.texture.banks import FilterBank, build_circular_bank
from cellqc.features.texture.engine import (
    compute_binary_codes,
    compute_ternary_codes,
    make_exclusive,
    measure_response_spread,
)
from cellqc.features.texture.histograms import CodeImages, compute_histograms, crop_center
from cellqc.features.texture.mappings import (
    build_identity_mapping,
    build_noise_tolerant_mapping,
    build_riu2_mapping,
    build_uniform_mapping,
)

# (radius, point count) pairs.
Circles = Sequence[Sequence[int]]
DEFAULT_CIRCLES: Circles = ((1, 8), (2, 16))


def encode_lbp(
    image: np.ndarray, ri: bool = False, circles: Circles = DEFAULT_CIRCLES
) -> Iterator[CodeImages]:
    for radius, point_count in circles:
        yield CodeImages(
            [*compute_binary_codes(image, build_circular_bank(radius, point_count), [0])],
            build_uniform_mapping(point_count, ri),
        )


def encode_ltp(
    image: np.ndarray, ri: bool = False, threshold: float = 5, circles: Circles = DEFAULT_CIRCLES
) -> Iterator[CodeImages]:
    for radius, point_count in circles:
        for codes in compute_ternary_codes(image, build_circular_bank(radius, point_count), [threshold]):
            yield CodeImages([*codes], build_uniform_mapping(point_count, ri))


def encode_ntlbp(image: np.ndarray) -> Iterator[CodeImages]:
    for radius, point_count in DEFAULT_CIRCLES:
        yield CodeImages(
            [*compute_binary_codes(image, build_circular_bank(radius, point_count), [0])],
            build_noise_tolerant_mapping(point_count),
        )


def _compute_sign_and_magnitude_codes(image: np.ndarray, bank: FilterBank) -> tuple[np.ndarray, np.ndarray]:
    mean_magnitude = measure_response_spread(image, bank)[0].mean()
    sign_codes, above_upper, above_lower = compute_binary_codes(
        image, bank, [0, mean_magnitude, make_exclusive(-mean_magnitude)]
    )
    return sign_codes, above_upper | above_lower ^ (2 ** len(bank.gains) - 1)


def encode_clbp(image: np.ndarray, circles: Circles = DEFAULT_CIRCLES) -> Iterator[CodeImages]:
    is_above_mean = image >= image.mean(dtype=np.float64)
    for radius, point_count in circles:
        table, bin_count = build_riu2_mapping(point_count)
        sign_codes, magnitude_codes = _compute_sign_and_magnitude_codes(
            image, build_circular_bank(radius, point_count)
        )
        joint_codes = (table.take(sign_codes) * bin_count + table.take(magnitude_codes)) * 2 + crop_center(
            is_above_mean, sign_codes.shape
        )
        yield CodeImages([joint_codes], build_identity_mapping(2 * bin_count**2))


def encode_dense_lbp(image: np.ndarray, ri: bool = False) -> Iterator[CodeImages]:
    corner_image = ((image[:-1, :-1] + image[1:, 1:]) + (image[:-1, 1:] + image[1:, :-1])) / 4
    for radius, point_count in DEFAULT_CIRCLES:
        codes_per_grid = [
            _compute_sign_and_magnitude_codes(grid, build_circular_bank(radius, point_count))
            for grid in (image, corner_image)
        ]
        for codes in zip(*codes_per_grid, strict=True):
            yield CodeImages(codes, build_uniform_mapping(point_count, ri))


def compute_lbp_hf(image: np.ndarray) -> np.ndarray:
    """Return the Fourier magnitudes of the LBP histogram's rotation bins, which are invariant to rotation."""
    features = []
    for (_, point_count), code_images in zip(DEFAULT_CIRCLES, encode_lbp(image), strict=True):
        histogram = compute_histograms([code_images])[0]
        features += [
            np.abs(np.fft.rfft(histogram[1:-2].reshape(-1, point_count))).ravel(),
            histogram[[0, -2, -1]],
        ]
    return np.concatenate(features)
