"""Nuisance attribute projection (Solomonoff et al. 2005): remove the directions in which a nuisance moves samples."""

import numpy as np

# Directions with less than this fraction of the largest singular value are rounding error.
_MIN_SINGULAR_VALUE_RATIO = 1e-3


def compute_nuisance_axes(shifts: np.ndarray) -> np.ndarray:
    """Return orthonormal rows that span the rows of `shifts`."""
    _, singular_values, axes = np.linalg.svd(shifts, full_matrices=False)
    return axes[singular_values > _MIN_SINGULAR_VALUE_RATIO * singular_values[0]].astype(np.float32)


def project_out(X: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return `X` without its components along the orthonormal `axes`."""
    return X - (X @ axes.T) @ axes if len(axes) else X
