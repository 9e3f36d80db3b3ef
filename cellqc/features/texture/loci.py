"""Sampling neighborhoods: the circle, and eight points on each of four other curves at four angles."""

from functools import cache

import numpy as np

from cellqc.features.texture.banks import FilterBank, build_circular_bank, build_sampling_bank
from cellqc.features.texture.patterns import DEFAULT_CIRCLES


def _build_curves() -> dict[str, np.ndarray]:
    """Return the sample points of each curve, as x + iy."""
    angles = 2 * np.pi * np.arange(8) / 8
    parabola_x = np.linspace(2, -2, 8)
    hyperbola_parameters = np.array([-1.2, -0.4, 0.4, 1.2])
    branch = np.cosh(hyperbola_parameters) + 1j * np.sinh(hyperbola_parameters)
    return {
        "ellipse": 2 * np.cos(angles) + 1j * np.sin(angles),
        "spiral": (1 + angles / (2 * np.pi)) * np.exp(1j * angles),
        "parabola": parabola_x + 1j * (2 - parabola_x**2),
        "hyperbola": np.concatenate([branch, -branch]),
    }


@cache
def build_neighborhoods(includes_loci: bool) -> dict[str, list[FilterBank]]:
    """Return the filter banks of each neighborhood, by name. The circle has two."""
    banks_by_name = {
        "circle": [build_circular_bank(radius, point_count) for radius, point_count in DEFAULT_CIRCLES]
    }
    if includes_loci:
        for name, curve in _build_curves().items():
            for degrees in (0, 45, 90, 135):
                rotated = curve * np.exp(1j * np.radians(degrees))
                banks_by_name[f"{name} at {degrees}°"] = [build_sampling_bank(rotated.real, rotated.imag)]
    return banks_by_name
