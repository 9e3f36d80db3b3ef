"""Kernels, and the hyperparameter grid of Joutsijoki 2016."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cellqc.estimators.distances import compute_squared_distances

KERNELS = ("linear", "polynomial", "rbf")
PARAMETER_GRID = tuple(2.0**power for power in range(-15, 16))
# exp(−40) is below float64 precision relative to 1.
MAX_RBF_EXPONENT = 40


class PairwiseMatrices:
    """Cached dot products and squared distances between queries and training rows, shared by all kernels."""

    def __init__(self, queries: np.ndarray, X_train: np.ndarray) -> None:
        self.queries, self.X_train = queries, X_train

    @cached_property
    def dot_products(self) -> np.ndarray:
        return self.queries @ self.X_train.T

    @cached_property
    def squared_distances(self) -> np.ndarray:
        return compute_squared_distances(self.queries, self.X_train)


@dataclass(frozen=True)
class Kernel:
    """x·z, (1 + x·z)^degree or exp(−‖x−z‖²/(2·sigma²)). A sigma of None is to be tuned."""

    name: str
    degree: int = 3
    sigma: float | None = None

    def compute_matrix(self, pairwise: PairwiseMatrices) -> np.ndarray:
        if self.name == "linear":
            return pairwise.dot_products
        if self.name == "polynomial":
            base = 1 + pairwise.dot_products
            power = base.copy()
            for _ in range(self.degree - 1):
                power *= base
            return power
        assert self.sigma is not None
        # The bias absorbs a constant, and subtracting 1 preserves the significant digits of a wide kernel.
        return np.expm1(np.maximum(pairwise.squared_distances / (-2 * self.sigma**2), -MAX_RBF_EXPONENT))

    def list_candidates(self, pairwise: PairwiseMatrices | None = None) -> list["Kernel"]:
        """Return the kernels to search, widest first.

        If `pairwise` is given, stop at the first sigma for which all off-diagonal entries vanish. Narrower
        kernels give the same matrix and would lose the tie.
        """
        if self.name != "rbf" or self.sigma is not None:
            return [self]
        min_squared_distance = (
            0.0
            if pairwise is None
            else pairwise.squared_distances.min(where=pairwise.squared_distances > 0, initial=np.inf)
        )
        effective_sigma_count = sum(
            min_squared_distance / (2 * sigma**2) < MAX_RBF_EXPONENT for sigma in PARAMETER_GRID
        )
        return [Kernel("rbf", sigma=sigma) for sigma in PARAMETER_GRID[::-1][: effective_sigma_count + 1]]
