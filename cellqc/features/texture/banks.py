"""Banks of linear filters, in the representation that `engine` evaluates."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from cellqc.core.errors import InvalidParameterError

# A code has at most 16 bits.
MAX_POINTS = 16


class FilterBank(NamedTuple):
    """The response of filter p is `gains[p]·center + Σ weights[p]·(pixel − center)`, with taps in groups
    of four.

    Using differences makes the response to a flat patch exactly 0, so ties never depend on rounding.
    `rows` and `columns` are offsets from the corner of a window that extends `margin` pixels from its
    center.
    """

    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    gains: np.ndarray
    margin: int


def build_sampling_bank(xs: Sequence[float] | np.ndarray, ys: Sequence[float] | np.ndarray) -> FilterBank:
    """Build filters for neighbor minus center, interpolated bilinearly at each (x, y), with y upward."""
    # Five decimals, as in scikit-image, put the axial points exactly on pixels.
    points = np.round([np.negative(ys), xs], 5)
    lower, upper = np.floor(points), np.ceil(points)
    row_fraction, column_fraction = points - lower
    margin = int(np.ceil(np.abs(points).max()))
    # Opposite corners are summed first, so that rounding is the same after a 90° rotation.
    rows = np.column_stack([lower[0], upper[0], lower[0], upper[0]])
    columns = np.column_stack([lower[1], upper[1], upper[1], lower[1]])
    weights = np.column_stack(
        [
            (1 - row_fraction) * (1 - column_fraction),
            row_fraction * column_fraction,
            (1 - row_fraction) * column_fraction,
            row_fraction * (1 - column_fraction),
        ]
    )
    return _make_bank(rows + margin, columns + margin, weights, np.zeros(len(weights)), margin)


@cache
def build_circular_bank(radius: float, point_count: int, start_degrees: float = 0.0) -> FilterBank:
    """Build filters for `point_count` neighbors on a circle, counterclockwise from `start_degrees`."""
    if not (radius > 0 and 4 <= point_count <= MAX_POINTS):
        raise InvalidParameterError(f"A circle needs a positive radius and from 4 to {MAX_POINTS} points.")
    angles = np.radians(start_degrees) + 2 * np.pi * np.arange(point_count) / point_count
    return build_sampling_bank(radius * np.cos(angles), radius * np.sin(angles))


def build_window_bank(filters: np.ndarray) -> FilterBank:
    """Build a bank that correlates with each of `filters`, a stack of square kernels of odd size."""
    filter_count, size, _ = filters.shape
    # The center's difference is 0, and omitting it leaves a multiple of four taps.
    tap_indices = np.delete(np.arange(size * size), size * size // 2)
    rows, columns = np.divmod(np.tile(tap_indices, (filter_count, 1)), size)
    gains = filters.sum(axis=(1, 2)).round(6)
    return _make_bank(rows, columns, filters.reshape(filter_count, -1)[:, tap_indices], gains, size // 2)


def _make_bank(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, gains: np.ndarray, margin: int
) -> FilterBank:
    return FilterBank(
        np.ascontiguousarray(rows, np.uint64),
        np.ascontiguousarray(columns, np.uint64),
        np.ascontiguousarray(weights, np.float32),
        gains.astype(np.float32),
        margin,
    )
