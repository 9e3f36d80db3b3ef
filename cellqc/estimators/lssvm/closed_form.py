"""Closed-form leave-group-out outputs of an LS-SVM, without refitting.

One factorization gives the matrix P with a = P·y. Without the set S, the output at x is f(x) − g_S(x)ᵀ·z,
where P_SS·z = a_S and g(x) holds the weight of each target in f(x). At a row of S itself that is y − z.
Both are the solution of one small system, whose rows are those of P for training rows and those of g for
the others.
"""

from functools import cached_property

import numpy as np
from numba import njit

from cellqc.estimators.lssvm.factorization import Factorizer

# Up to this size, a group's blocks for all C come from one product.
MAX_SMALL_GROUP_SIZE = 12


class LeaveOutSolver:
    """Solves binary problems that share their training rows and kernel.

    `kernel` is samples × training rows, with the training rows first among the samples. `targets` is
    samples × problems: ±1 on the problems' training rows and 0 elsewhere.
    """

    def __init__(
        self, kernel: np.ndarray, targets: np.ndarray, costs: np.ndarray, factorize: Factorizer
    ) -> None:
        self.targets = targets
        self.is_training = targets[:, 0] != 0
        training_rows = np.flatnonzero(self.is_training)
        self.training_count = len(training_rows)
        self._kernel_columns = kernel.take(training_rows, axis=1)
        self._factors = factors = factorize(self._kernel_columns[training_rows], costs)
        self.shrinkage, self._training_index = factors.shrinkage, np.cumsum(self.is_training) - 1
        self.offset = np.zeros(len(kernel))
        self.offset[training_rows] = factors.offset
        loadings = self.shrinkage.T[:, :, None] * (factors.vectors.T @ targets[training_rows])[:, None]
        coefficients = factors.vectors @ loadings.reshape(len(loadings), len(costs) * targets.shape[1])
        fitted = np.empty((len(kernel), coefficients.shape[1]))
        fitted[training_rows] = coefficients
        fitted[~self.is_training] = self._get_anchored_kernel(~self.is_training) @ coefficients + np.tile(
            self.offset @ targets, len(costs)
        )
        # Costs × samples × problems: the coefficient a on training rows, and the output f elsewhere.
        self.fitted = fitted.reshape(len(kernel), len(costs), -1).transpose(1, 0, 2).copy()

    @cached_property
    def basis(self) -> np.ndarray:
        return self._compute_basis(np.arange(len(self.is_training)))

    def _compute_basis(self, samples: np.ndarray) -> np.ndarray:
        """Compute the basis only for `samples`: most rows share no group with a class pair's training
        rows.
        """
        basis, is_non_training = (
            self._factors.vectors[self._training_index[samples]],
            ~self.is_training[samples],
        )
        basis[is_non_training] = self._get_anchored_kernel(samples[is_non_training]) @ self._factors.vectors
        return basis

    def _get_anchored_kernel(self, samples: np.ndarray) -> np.ndarray:
        return self._kernel_columns[samples] - self._factors.anchor

    def predict_without_own_group(self, batches: list[np.ndarray]) -> np.ndarray:
        """Return costs × samples × problems outputs. Each batch is groups × members, of one group size."""
        outputs = self.fitted.copy()
        for batch in batches:
            training_counts = self.is_training[batch].sum(axis=1)
            outputs[:, batch[training_counts == self.training_count]] = 0
            batch = batch[(training_counts > 0) & (training_counts < self.training_count)]
            if len(batch):
                system = self._build_system(self._compute_group_blocks(batch), batch)
                # Scale the rows: P can be much smaller than g, which would distort the solver's pivoting.
                scale = np.diagonal(system, axis1=-2, axis2=-1)[..., None]
                solution = np.linalg.solve(system / scale, self.fitted[:, batch] / scale)
                outputs[:, batch] = np.where(
                    self.is_training[batch, None], self.targets[batch] - solution, solution
                )
        return outputs

    def predict_without_two_groups(self, cost_index: int, group_starts: np.ndarray) -> np.ndarray:
        """Return problems × groups × samples outputs, leaving out that group and the sample's own.

        The samples must be sorted by group, and group n is `group_starts[n]:group_starts[n + 1]`.
        """
        system = self._build_system((self.basis * self.shrinkage[cost_index]) @ self.basis.T, slice(None))
        return _solve_group_pairs(
            system, self.fitted[cost_index], self.targets, group_starts, self.training_count
        )

    def _compute_group_blocks(self, batch: np.ndarray) -> np.ndarray:
        basis = self._compute_basis(batch)
        if batch.shape[1] > MAX_SMALL_GROUP_SIZE:
            return np.array([(basis * shrinkage) @ basis.transpose(0, 2, 1) for shrinkage in self.shrinkage])
        products = (basis[:, :, None] * basis[:, None]).reshape(-1, basis.shape[2])
        return (self.shrinkage @ products.T).reshape(-1, *batch.shape, batch.shape[1])

    def _build_system(self, products: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        is_training = self.is_training[rows]
        if is_training.all():
            return products
        weights = products + ~is_training[..., :, None] * self.offset[rows][..., None, :]
        return np.where(is_training[..., None, :], weights, np.eye(is_training.shape[-1]))


@njit(nogil=True, cache=True, error_model="numpy")
def _solve_group_pairs(
    system: np.ndarray, fitted: np.ndarray, targets: np.ndarray, group_starts: np.ndarray, training_count: int
) -> np.ndarray:
    group_count, problem_count = len(group_starts) - 1, targets.shape[1]
    outputs = np.zeros((problem_count, group_count, len(system)))
    max_pair_size = 2 * np.diff(group_starts).max()
    held_out_rows, augmented = (
        np.empty(max_pair_size, dtype=np.int64),
        np.empty((max_pair_size, max_pair_size + problem_count)),
    )
    for first_group in range(group_count):
        for second_group in range(first_group, group_count):
            first_size = group_starts[first_group + 1] - group_starts[first_group]
            pair_size = (
                first_size
                if first_group == second_group
                else first_size + group_starts[second_group + 1] - group_starts[second_group]
            )
            held_out_training_count = 0
            for index in range(pair_size):
                held_out_rows[index] = (
                    group_starts[first_group] + index
                    if index < first_size
                    else group_starts[second_group] + index - first_size
                )
                held_out_training_count += targets[held_out_rows[index], 0] != 0
            if held_out_training_count == training_count:
                continue
            for row in range(pair_size):
                for column in range(pair_size):
                    augmented[row, column] = system[held_out_rows[row], held_out_rows[column]]
                for problem in range(problem_count):
                    augmented[row, pair_size + problem] = fitted[held_out_rows[row], problem]
            # Gauss–Jordan needs no pivoting: P's block is positive definite, and other columns are unit.
            for pivot in range(pair_size):
                if targets[held_out_rows[pivot], 0] != 0:
                    scale = 1 / augmented[pivot, pivot]
                    for column in range(pivot + 1, pair_size + problem_count):
                        augmented[pivot, column] *= scale
                    for row in range(pair_size):
                        if row != pivot:
                            factor = augmented[row, pivot]
                            for column in range(pivot + 1, pair_size + problem_count):
                                augmented[row, column] -= factor * augmented[pivot, column]
            for row in range(pair_size):
                for problem in range(problem_count):
                    target, solution = (
                        targets[held_out_rows[row], problem],
                        augmented[row, pair_size + problem],
                    )
                    other_group = second_group if row < first_size else first_group
                    outputs[problem, other_group, held_out_rows[row]] = (
                        target - solution if target != 0 else solution
                    )
    return outputs
