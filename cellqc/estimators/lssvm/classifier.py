"""The LS-SVM as a scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from cellqc.core.errors import InvalidParameterError
from cellqc.estimators.lssvm.closed_form import LeaveOutSolver
from cellqc.estimators.lssvm.factorization import find_solvable_costs, solve_system
from cellqc.estimators.lssvm.kernels import KERNELS, PARAMETER_GRID, Kernel, PairwiseMatrices
from cellqc.estimators.lssvm.schemes import (
    SCHEMES,
    MulticlassScheme,
    OutputsByProblem,
    rank_classes_by_proximity,
)
from cellqc.estimators.lssvm.search import (
    SearchResult,
    check_row_count,
    group_problems_by_classes,
    make_ill_conditioned_error,
    tune_hyperparameters,
)
from cellqc.estimators.training_data import (
    Scaling,
    check_choice,
    fit_scaler,
    validate_queries,
    validate_training_data,
)

QUERY_CHUNK_ROWS = 1024


class LSSVM(ClassifierMixin, BaseEstimator):
    """A least-squares SVM. If None, `C` and `sigma` are tuned over 2^−15 … 2^15 by leave-one-group-out.

    `kernel` is "linear", "polynomial" or "rbf", and `scheme` is "ova", "ovo", "dag" or "tree". `order`
    lists the class labels in the order that a DAG or tree evaluates them; omitted labels follow in sorted
    order. Ill-conditioned hyperparameters are skipped, and fitting fails if none remain. `best_params_`
    holds the hyperparameters used.
    """

    def __init__(
        self,
        kernel: str = "rbf",
        degree: int = 3,
        scheme: str = "ova",
        order: Sequence | None = None,
        C: float | None = None,
        sigma: float | None = None,
        scaling: Scaling = "once",
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.scheme = scheme
        self.order = order
        self.C = C
        self.sigma = sigma
        self.scaling = scaling

    def build_scheme(self, classes: np.ndarray) -> MulticlassScheme:
        """Build the multiclass scheme over indices into `classes`."""
        check_choice("scheme", self.scheme, SCHEMES)
        index_by_label = {label: index for index, label in enumerate(classes.tolist())}
        leading_indices = [index_by_label[label] for label in self.order or () if label in index_by_label]
        return MulticlassScheme(
            self.scheme, tuple(dict.fromkeys([*leading_indices, *index_by_label.values()]))
        )

    def fit(self, X: Any, y: Any, groups: Any = None) -> "LSSVM":
        return self._fit(X, y, groups, self.C, self.sigma)

    def get_fitted_state(self) -> dict[str, np.ndarray]:
        return {"chosen": np.array([self.best_params_["C"], self.best_params_.get("sigma", 0)])}

    def restore(self, X: Any, y: Any, state: dict[str, np.ndarray]) -> "LSSVM":
        """Refit with the hyperparameters that `get_fitted_state` recorded, without tuning."""
        cost, sigma = state["chosen"].tolist()
        return self._fit(X, y, None, cost, sigma or None)

    def _fit(self, X: Any, y: Any, groups: Any, cost: float | None, sigma: float | None) -> "LSSVM":
        X_train, self.labels_, groups = validate_training_data(self, X, y, groups)
        check_choice("kernel", self.kernel, KERNELS)
        if any(value is not None and value <= 0 for value in (cost, sigma, self.degree)):
            raise InvalidParameterError("C, sigma and the degree must be above 0.")
        check_row_count(len(X_train))
        self.scheme_ = self.build_scheme(self.classes_)
        self.scaler_ = fit_scaler(X_train, self.scaling)
        self.X_train_ = self.scaler_.transform(X_train)
        pairwise = PairwiseMatrices(self.X_train_, self.X_train_)
        kernel = Kernel(self.kernel, self.degree, sigma if self.kernel == "rbf" else None)
        self.best_params_ = self._tune(X_train, pairwise, groups, kernel, cost)
        self.kernel_ = Kernel(self.kernel, self.degree, self.best_params_.get("sigma"))
        self._solve(pairwise, self.best_params_["C"])
        return self

    def _tune(
        self,
        X_train: np.ndarray,
        pairwise: PairwiseMatrices,
        groups: np.ndarray,
        kernel: Kernel,
        cost: float | None,
    ) -> dict[str, Any]:
        grid = PARAMETER_GRID if cost is None else (cost,)
        if len(grid) == len(kernel.list_candidates()) == 1:
            return {"C": cost} | ({"sigma": kernel.sigma} if kernel.sigma else {})
        if self.scaling == "refit":
            return _tune_by_refitting(
                X_train, self.labels_, groups, kernel, self.scheme_, grid
            ).get_best_params()
        return tune_hyperparameters(pairwise, self.labels_, groups, kernel, [self.scheme_], grid)[
            0
        ].get_best_params()

    def _solve(self, pairwise: PairwiseMatrices, cost: float) -> None:
        """Set `problem_sets_` to (problems, training rows, scaler or None, coefficients, biases) tuples."""
        shared_matrix = (
            None if self.scaling == "refit" else _compute_checked_kernel_matrix(self.kernel_, pairwise, cost)
        )
        self.problem_sets_ = []
        for problems in group_problems_by_classes([self.scheme_]):
            train_rows = np.flatnonzero(np.isin(self.labels_, problems[0].classes))
            scaler = None
            if shared_matrix is None:
                scaler = fit_scaler(self.X_train_[train_rows], "refit")
                X_scaled = scaler.transform(self.X_train_[train_rows])
                matrix = _compute_checked_kernel_matrix(
                    self.kernel_, PairwiseMatrices(X_scaled, X_scaled), cost
                )
            else:
                matrix = shared_matrix[np.ix_(train_rows, train_rows)]
            targets = np.column_stack(
                [problem.encode_targets(self.labels_[train_rows]) for problem in problems]
            )
            self.problem_sets_.append((problems, train_rows, scaler, *solve_system(matrix, targets, cost)))

    def _compute_scores(self, queries: np.ndarray) -> np.ndarray:
        pairwise = PairwiseMatrices(queries, self.X_train_)
        shared_matrix = self.kernel_.compute_matrix(pairwise)
        outputs: OutputsByProblem = {}
        for problems, train_rows, scaler, weights, biases in self.problem_sets_:
            if scaler is None:
                matrix = shared_matrix[:, train_rows]
            else:
                matrix = self.kernel_.compute_matrix(
                    PairwiseMatrices(*map(scaler.transform, (queries, self.X_train_[train_rows])))
                )
            outputs |= zip(problems, (matrix @ weights + biases).T, strict=True)
        return self.scheme_.compute_scores(
            outputs, rank_classes_by_proximity(pairwise.squared_distances, self.labels_, len(self.classes_))
        )

    def decision_function(self, X: Any) -> np.ndarray:
        queries = validate_queries(self, X)
        chunks = np.array_split(self.scaler_.transform(queries), 1 + len(queries) // QUERY_CHUNK_ROWS)
        scores = np.concatenate([self._compute_scores(chunk) for chunk in chunks])
        return (scores[:, 1] - scores[:, 0]) / 2 if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)]


def _compute_checked_kernel_matrix(kernel: Kernel, pairwise: PairwiseMatrices, cost: float) -> np.ndarray:
    matrix = kernel.compute_matrix(pairwise)
    if not find_solvable_costs(matrix, np.array([cost])):
        raise make_ill_conditioned_error()
    return matrix


def _tune_by_refitting(
    X_train: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    kernel: Kernel,
    scheme: MulticlassScheme,
    grid: Sequence[float],
) -> SearchResult:
    """Tune by the paper's literal inner loop, which restandardizes for every problem in every fold."""
    candidates, costs = kernel.list_candidates(), np.array(grid)
    correct_counts = np.zeros((len(candidates), len(costs)))
    for group in range(groups.max() + 1):
        is_held_out = groups == group
        train_labels = np.where(is_held_out, -1, labels)
        outputs = {
            problem: np.zeros((*correct_counts.shape, is_held_out.sum())) for problem in scheme.problems
        }
        for problems in group_problems_by_classes([scheme]):
            train_rows = np.flatnonzero(np.isin(train_labels, problems[0].classes))
            if not len(train_rows):
                continue
            sample_rows = np.concatenate([train_rows, np.flatnonzero(is_held_out)])
            scaled = fit_scaler(X_train[train_rows], "refit").transform(X_train[sample_rows])
            pairwise = PairwiseMatrices(scaled, scaled[: len(train_rows)])
            targets = np.column_stack(
                [problem.encode_targets(train_labels[sample_rows]) for problem in problems]
            )
            for kernel_index, candidate in enumerate(candidates):
                matrix = candidate.compute_matrix(pairwise)
                cost_batches = find_solvable_costs(matrix[: len(train_rows)], costs)
                test_outputs = [
                    row[len(train_rows) :]
                    for cost_batch in cost_batches
                    for row in LeaveOutSolver(matrix, targets, *cost_batch).fitted
                ]
                correct_counts[kernel_index, len(test_outputs) :] = -np.inf
                for column, problem in enumerate(problems):
                    for cost_index, row in enumerate(test_outputs):
                        outputs[problem][kernel_index, cost_index] = row[:, column]
        scaled = fit_scaler(X_train[~is_held_out], "refit").transform(X_train)
        proximity_ranks = rank_classes_by_proximity(
            PairwiseMatrices(scaled[is_held_out], scaled).squared_distances, train_labels, len(scheme.order)
        )
        correct_counts += (scheme.predict(outputs, proximity_ranks) == labels[is_held_out]).sum(axis=2)
    if correct_counts.max() < 0:
        raise make_ill_conditioned_error()
    search_result = SearchResult(np.empty(0), np.array([-1.0]))
    for candidate, row in zip(candidates, correct_counts, strict=True):
        search_result.update_if_better(row.max(keepdims=True), costs[row.argmax()], candidate)
    return search_result
