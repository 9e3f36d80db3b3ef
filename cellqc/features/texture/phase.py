"""Local phase quantization (Ojansivu and Heikkilä 2008) and its ternary form."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import numpy as np

from cellqc.core.errors import InvalidParameterError
from cellqc.features.texture.banks import FilterBank, build_window_bank
from cellqc.features.texture.engine import (
    compute_binary_codes,
    compute_ternary_codes,
    make_exclusive,
    measure_response_spread,
)
from cellqc.features.texture.histograms import CodeImages
from cellqc.features.texture.mappings import build_identity_mapping

DEFAULT_RADII = (3, 5)
MAX_RADIUS = 15


def normalize_filter_signs(filters: np.ndarray) -> np.ndarray:
    """Resolve a decomposition's sign ambiguity: make each row's first largest coefficient positive."""
    peaks = np.abs(filters).round(7).argmax(axis=1)
    return filters * np.sign(filters[np.arange(len(filters)), peaks])[:, None]


def build_phase_filters(radius: int, frequency: float = 1.0, correlation: float = 0.9) -> np.ndarray:
    """Return eight windowed Fourier filters, decorrelated for pixels that correlate as ρ^distance."""
    if radius not in range(1, MAX_RADIUS + 1):
        raise InvalidParameterError(f"LPQ takes a whole radius from 1 to {MAX_RADIUS}.")
    size = 2 * radius + 1
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1)
    waves = np.exp(-2j * np.pi * frequency / size * np.array([x, y, x + y, x - y]))
    # Symmetry makes singular values equal and their vectors arbitrary. Slightly unequal weights make them
    # unique.
    fourier_filters = np.vstack([waves.real, waves.imag]) * (1 + 1e-4 * np.arange(8))[:, None]
    covariance = correlation ** np.hypot(x - x[:, None], y - y[:, None])
    rotation = np.linalg.svd(fourier_filters @ covariance @ fourier_filters.T)[2]
    return normalize_filter_signs(rotation @ fourier_filters).reshape(8, size, size)


@cache
def build_phase_bank(radius: int, frequency: float = 1.0, correlation: float = 0.9) -> FilterBank:
    return build_window_bank(build_phase_filters(radius, frequency, correlation))


def encode_lpq(image: np.ndarray, radii: Sequence[int] = DEFAULT_RADII) -> Iterator[CodeImages]:
    for radius in radii:
        yield CodeImages(
            [*compute_binary_codes(image, build_phase_bank(radius), [make_exclusive(0)])],
            build_identity_mapping(256),
        )


def _encode_ternary_phase(
    image: np.ndarray, bank: FilterBank, relative_thresholds: Sequence[float], member_suffix: str = ""
) -> Iterator[CodeImages]:
    absolute_thresholds = np.outer(relative_thresholds, measure_response_spread(image, bank)[1])
    for threshold, *upper_and_lower in zip(
        relative_thresholds, *compute_ternary_codes(image, bank, absolute_thresholds), strict=True
    ):
        for codes in upper_and_lower:
            yield CodeImages([codes], build_identity_mapping(256), f"τ {threshold}{member_suffix}")


def encode_mlpq(image: np.ndarray) -> Iterator[CodeImages]:
    for radius in DEFAULT_RADII:
        yield from _encode_ternary_phase(image, build_phase_bank(radius), (0.2, 0.4, 0.6, 0.8, 1))


def encode_mlpq_ensemble(image: np.ndarray) -> Iterator[CodeImages]:
    for filter_parameters in product(DEFAULT_RADII, (0.8, 1.2, 1.6, 2), (0.75, 1.15, 1.55, 1.95)):
        yield from _encode_ternary_phase(
            image,
            build_phase_bank(*filter_parameters),
            (0.2, 0.5, 0.8),
            " r {} a {} ρ {}".format(*filter_parameters),
        )
