"""Ridge regression with closed-form leave-one-out scores."""

import numpy as np
from scipy.linalg import inv


class LeaveOneOutRidge:
    """Weighted ridge regression, factorized once for any targets."""

    def __init__(self, X: np.ndarray, weights: np.ndarray, penalty: float) -> None:
        self.sqrt_weights = np.sqrt(weights)[:, None]
        self.X_weighted = X * self.sqrt_weights
        normal_matrix = (self.X_weighted.T @ self.X_weighted).astype(float) + penalty * np.eye(X.shape[1])
        self.inverse = inv(normal_matrix, assume_a="pos", check_finite=False).astype(X.dtype)
        self.leverage = np.einsum("ij,ij->i", self.X_weighted @ self.inverse, self.X_weighted)[:, None]

    def solve(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coefficients, and each row's leave-one-out scores."""
        coefficients = self.inverse @ (self.X_weighted.T @ (targets * self.sqrt_weights))
        fitted = self.X_weighted @ coefficients / self.sqrt_weights
        return coefficients, (fitted - self.leverage * targets) / (1 - self.leverage)
