"""Solve the LS-SVM linear system, and detect when it is too ill-conditioned to solve.

The coefficients are a = P·y, and the output at x weights the targets by g(x) = P·(k(x) − anchor) + offset.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, lapack

# Up to this condition number, outputs are accurate to about five significant digits.
MAX_CONDITION_NUMBER = 1e11


@dataclass(frozen=True, eq=False)
class Factors:
    """For the n-th C, P = vectors · diag(shrinkage[n]) · vectorsᵀ."""

    vectors: np.ndarray
    shrinkage: np.ndarray
    anchor: np.ndarray
    offset: np.ndarray


Factorizer = Callable[[np.ndarray, np.ndarray], Factors]


def factorize_by_eigendecomposition(gram: np.ndarray, costs: np.ndarray) -> Factors:
    """Factorize for all `costs` with one eigendecomposition."""
    projected = _project_out_bias(gram)
    try:
        eigenvalues, vectors = np.linalg.eigh(projected)
    except np.linalg.LinAlgError:
        # Divide and conquer can fail on a cluster of equal eigenvalues, which narrow kernels have.
        eigenvalues, vectors = eigh(projected, driver="ev")
    vectors = _reflect(np.vstack([np.zeros(len(vectors)), vectors]))
    shrinkage = 1 / (eigenvalues.clip(min=0) + 1 / costs[:, None])
    return Factors(vectors, shrinkage, gram.mean(axis=0), np.full(len(gram), 1 / len(gram)))


def factorize_by_cholesky(gram: np.ndarray, costs: np.ndarray) -> Factors:
    """Factorize for a single cost. This stays accurate if row norms differ greatly, as at a high degree."""
    equilibrated, scale = _equilibrate(gram, costs.item())
    inverse_factor = lapack.dtrtri(np.linalg.cholesky(equilibrated).T)[0] * scale[:, None]
    column_sums = inverse_factor.sum(axis=0)
    offset = inverse_factor @ column_sums / (column_sums @ column_sums)
    return Factors(
        inverse_factor - np.outer(offset, column_sums),
        np.ones((1, len(inverse_factor))),
        np.zeros(len(inverse_factor)),
        offset,
    )


def find_solvable_costs(gram: np.ndarray, costs: np.ndarray) -> list[tuple[np.ndarray, Factorizer]]:
    """Return the well-conditioned ascending `costs` in batches, each with its factorizer.

    The result holds for every subset of the rows, since no subset has a larger condition number.
    """
    if not np.isfinite(gram).all():
        return []
    if np.abs(gram).sum(axis=1).max() * costs.max() < MAX_CONDITION_NUMBER:
        return [(costs, factorize_by_eigendecomposition)]
    eigenvalues = np.linalg.eigvalsh(_project_out_bias(gram)).clip(min=0)
    is_eigen_solvable = max(eigenvalues[-1], gram.max()) + 1 / costs < MAX_CONDITION_NUMBER * (
        eigenvalues[0] + 1 / costs
    )
    cost_batches: list[tuple[np.ndarray, Factorizer]] = (
        [(costs[is_eigen_solvable], factorize_by_eigendecomposition)] if is_eigen_solvable.any() else []
    )
    remaining_costs = costs[~is_eigen_solvable]
    cholesky_count = bisect_left(
        remaining_costs.tolist(), True, key=lambda cost: not _is_well_conditioned(gram, cost)
    )
    return [
        *cost_batches,
        *((remaining_costs[[index]], factorize_by_cholesky) for index in range(cholesky_count)),
    ]


def solve_system(gram: np.ndarray, targets: np.ndarray, cost: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and the bias for each column of `targets`."""
    equilibrated, scale = _equilibrate(gram, cost)
    border = scale[:, None] / np.linalg.norm(scale)
    system = np.block([[equilibrated, border], [border.T, 0]])
    solution = np.linalg.solve(system, np.vstack([targets * scale[:, None], np.zeros(targets.shape[1])]))
    return solution[:-1] * scale[:, None], solution[-1] / np.linalg.norm(scale)


def _equilibrate(gram: np.ndarray, cost: float) -> tuple[np.ndarray, np.ndarray]:
    """Return K + I/C with rows and columns scaled to a unit diagonal, and the scale factors."""
    scale = (gram.diagonal() + 1 / cost) ** -0.5
    equilibrated = gram * scale * scale[:, None]
    np.fill_diagonal(equilibrated, 1)
    return equilibrated, scale


def _is_well_conditioned(gram: np.ndarray, cost: float) -> bool:
    equilibrated = _equilibrate(gram, cost)[0]
    cholesky_factor, error_code = lapack.dpotrf(equilibrated)
    return (
        not error_code
        and lapack.dpocon(cholesky_factor, np.linalg.norm(equilibrated, 1))[0] * MAX_CONDITION_NUMBER > 1
    )


def _reflect(matrix: np.ndarray) -> np.ndarray:
    """Apply to each column the reflection that swaps the constant vector with the first axis."""
    normal = np.full(len(matrix), len(matrix) ** -0.5)
    normal[0] += 1
    return matrix - np.outer(normal / normal[0], normal @ matrix)


def _project_out_bias(gram: np.ndarray) -> np.ndarray:
    """Restrict `gram` to the subspace of vectors that sum to 0, in which the coefficients lie."""
    return _reflect(_reflect(gram).T)[1:, 1:]
