"""The positional pattern that repeats with the encoder's tiles.

A token encodes its position in the tile more strongly than its content. Unless that is subtracted, a
uniform field clusters into a checkerboard, and one horizontal stroke trains stripes.
"""

import numpy as np

from cellqc.encoders.field_tokens import compute_tile_bounds
from cellqc.encoders.precision import to_float32

# The pattern is fitted by polynomials down and across a tile, of up to this degree.
MAX_DEGREE = 6


def build_pattern_basis(grid: tuple[int, ...], min_degree: int = 0) -> np.ndarray:
    """Return a zero-mean orthonormal basis of the pattern on `grid`, as rows × columns × terms.

    Fewer tiles get fewer terms, so that the basis does not also span the field's content.
    """
    tile_count = len(compute_tile_bounds(grid[0])) * len(compute_tile_bounds(grid[1]))
    row_basis, column_basis = (
        _build_polynomial_basis(side, np.clip(tile_count - 4, min_degree, MAX_DEGREE)) for side in grid
    )
    return np.einsum("ri,cj->rcij", row_basis, column_basis).reshape(*grid, -1)[..., 1:].astype(np.float32)


def fit_tile_pattern(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return coefficients (terms × width) such that `basis @ coefficients` is the pattern in `values`
    (rows × columns × width).
    """
    coefficients = np.zeros((basis.shape[2], values.shape[2]), np.float32)
    for basis_row, value_row in zip(basis, values, strict=True):
        coefficients += basis_row.T @ to_float32(value_row)
    return coefficients


def _build_polynomial_basis(length: int, degree: int) -> np.ndarray:
    positions = np.concatenate(
        [np.linspace(-1, 1, stop - start) for start, stop in compute_tile_bounds(length)]
    )
    return np.linalg.qr(np.polynomial.legendre.legvander(positions, degree))[0]
