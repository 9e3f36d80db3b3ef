from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

from cellqc.core.errors import FitFailedError
from cellqc.estimators.lssvm import kernels, search
from cellqc.estimators.lssvm.classifier import LSSVM
from cellqc.estimators.lssvm.closed_form import LeaveOutSolver
from cellqc.estimators.lssvm.factorization import (
    factorize_by_cholesky,
    factorize_by_eigendecomposition,
    find_solvable_costs,
)
from cellqc.estimators.lssvm.kernels import PARAMETER_GRID, Kernel, PairwiseMatrices
from cellqc.estimators.lssvm.schemes import BinaryProblem, MulticlassScheme

SCHEMES = [("ova", None), ("ovo", None), ("dag", [0, 2, 1]), ("tree", [1, 0, 2])]


def make_blobs(sample_count, feature_count=4, class_count=3, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(sample_count) % class_count
    return rng.normal(size=(sample_count, feature_count)) + rng.normal(size=(class_count, feature_count))[
        labels
    ], labels


def solve_bordered_system(kernel, targets, cost, is_training):
    """Solve the textbook LS-SVM system directly, and return the outputs at every row."""
    training_rows = np.flatnonzero(is_training & (targets != 0))
    system = np.ones((len(training_rows) + 1, len(training_rows) + 1))
    system[:-1, :-1], system[-1, -1] = (
        kernel[np.ix_(training_rows, training_rows)] + np.eye(len(training_rows)) / cost,
        0,
    )
    *weights, bias = np.linalg.solve(system, [*targets[training_rows], 0])
    return kernel[:, training_rows] @ weights + bias


def test_lssvm_with_linear_kernel_matches_ridge_regression():
    X, labels = make_blobs(40, class_count=2)
    classifier = LSSVM("linear", C=0.3, scaling="none").fit(X, labels)
    expected = Ridge(alpha=1 / 0.3).fit(X, 2 * labels - 1).predict(X)
    np.testing.assert_allclose(classifier.decision_function(X), expected, atol=1e-8)


@given(st.integers(0, 999), st.sampled_from([1, 3, 14]), st.sampled_from([(0, 1), (0, 1, 2)]))
def test_leave_out_solver_matches_refits(seed, group_size, classes):
    X, labels = make_blobs(45, seed=seed)
    groups = np.unique(np.arange(1, 46) // group_size, return_inverse=True)[1]
    kernel, costs = np.exp(-cdist(X, X, "sqeuclidean") / 8), np.array([0.01, 30])
    targets = BinaryProblem(0, classes).encode_targets(labels)
    solver = LeaveOutSolver(
        Kernel("rbf", sigma=2).compute_matrix(PairwiseMatrices(X, X)),
        targets[:, None],
        costs,
        factorize_by_eigendecomposition,
    )
    assert np.abs(solver.fitted[:, targets != 0].sum(axis=1)).max() < 1e-8
    own_group_outputs = solver.predict_without_own_group(search._batch_groups(groups))
    other_group = seed % (groups.max() + 1)
    for cost_index, cost in enumerate(costs):
        two_group_outputs = solver.predict_without_two_groups(
            cost_index, np.cumsum([0, *np.bincount(groups)])
        )[0, other_group]
        for group in np.unique(groups)[:6]:
            is_held_out = groups == group
            np.testing.assert_allclose(
                own_group_outputs[cost_index, is_held_out, 0],
                solve_bordered_system(kernel, targets, cost, ~is_held_out)[is_held_out],
                atol=1e-8,
            )
            expected = solve_bordered_system(kernel, targets, cost, ~is_held_out & (groups != other_group))
            np.testing.assert_allclose(two_group_outputs[is_held_out], expected[is_held_out], atol=1e-8)


def tune_by_refitting(X, labels, groups, grid, sigmas, **settings):
    """Run the paper's inner loop. Among the most accurate, select the smallest C, then the largest sigma."""

    def count_correct(params):
        return sum(
            np.sum(
                LSSVM(**settings, **params).fit(X[~is_held_out], labels[~is_held_out]).predict(X[is_held_out])
                == labels[is_held_out]
            )
            for is_held_out in (groups == group for group in np.unique(groups))
        )

    return max(
        ({"C": cost, **({"sigma": sigma} if sigma else {})} for cost in grid for sigma in sigmas),
        key=count_correct,
    )


@pytest.fixture
def small_grid(monkeypatch):
    grid = (2.0**-6, 1.0, 2.0**6)
    for module in ("kernels", "search", "classifier"):
        monkeypatch.setattr(f"cellqc.estimators.lssvm.{module}.PARAMETER_GRID", grid)
    return grid


@pytest.mark.parametrize(
    ("scheme", "order", "kernel"),
    [(*x, k) for x, k in zip(SCHEMES, ["polynomial", "rbf", "linear", "polynomial"], strict=True)],
)
def test_run_nested_leave_one_out_matches_nested_refits(small_grid, scheme, order, kernel):
    X, labels = make_blobs(17, seed=3)
    groups, settings = (
        np.arange(17) * 7 // 17,
        {"kernel": kernel, "scheme": scheme, "order": order, "scaling": "none"},
    )
    schemes = [LSSVM(**settings).build_scheme(np.arange(3))]
    (search_result,) = search.run_nested_leave_one_out(
        PairwiseMatrices(X, X), labels, groups, Kernel(kernel), schemes
    )
    for group in range(7):
        is_training, sigmas = groups != group, small_grid[::-1] if kernel == "rbf" else [None]
        expected_params = tune_by_refitting(
            X[is_training], labels[is_training], groups[is_training], small_grid, sigmas, **settings
        )
        assert search_result.get_best_params(group) == expected_params
        expected = (
            LSSVM(**settings, **expected_params)
            .fit(X[is_training], labels[is_training])
            .decision_function(X[~is_training])
        )
        np.testing.assert_allclose(search_result.scores[~is_training], expected, atol=1e-7)


def test_lssvm_refit_scaling_rescales_every_problem_in_every_fold(small_grid):
    X, labels = make_blobs(24, seed=5)
    groups, settings = np.arange(24) // 3, {"scheme": "ovo", "scaling": "refit"}
    expected = tune_by_refitting(X, labels, groups, small_grid, small_grid[::-1], **settings)
    assert LSSVM(**settings).fit(X, labels, groups).best_params_ == expected
    is_in_pair = labels < 2
    tree_predictions = (
        LSSVM("linear", scheme="tree", order=[2], C=1, scaling="refit").fit(X, labels).predict(X)
    )
    pair_predictions = LSSVM("linear", C=1).fit(X[is_in_pair], labels[is_in_pair]).predict(X)
    assert (tree_predictions[tree_predictions < 2] == pair_predictions[tree_predictions < 2]).all()


def test_list_candidates_pruning_does_not_change_best_params(monkeypatch):
    X, labels = make_blobs(30, feature_count=20)
    assert len(Kernel("rbf").list_candidates(PairwiseMatrices(X, X))) < len(PARAMETER_GRID)
    pruned_params = LSSVM().fit(X, labels).best_params_
    all_candidates = Kernel("rbf").list_candidates()
    monkeypatch.setattr(kernels.Kernel, "list_candidates", lambda self, pairwise=None: all_candidates)
    assert LSSVM().fit(X, labels).best_params_ == pruned_params


@pytest.mark.parametrize("class_count", [3, 5])
def test_lssvm_dag_predicts_class_that_wins_all_pairs(class_count):
    X, labels = make_blobs(90, class_count=class_count)
    queries, fixed_params = np.random.default_rng(1).normal(size=(300, 4)), {"C": 8, "sigma": 1}
    scores = LSSVM(scheme="ovo", **fixed_params).fit(X, labels).decision_function(queries)
    wins_all_pairs = scores.max(axis=1) > 0
    assert 200 < wins_all_pairs.sum() < 300
    for order in ([0, 1, 2], [0, 2, 1], [1, 2, 0]):
        predictions = LSSVM(scheme="dag", order=order, **fixed_params).fit(X, labels).predict(queries)
        assert (predictions == scores.argmax(axis=1))[wins_all_pairs].all()


def test_multiclass_scheme_breaks_ties_by_nearest_row():
    scheme = MulticlassScheme("ova", (0, 1, 2))
    # One positive; two positive, with the third class nearest; none positive.
    outputs = dict(
        zip(scheme.problems, np.array([[0.1, 0.9, -0.1], [-1, 0.2, -0.5], [-1, -1, -0.9]]), strict=True)
    )
    assert scheme.predict(outputs, np.array([[0] * 3, [1] * 3, [2] * 3])).tolist() == [0, 1, 2]


def test_lssvm_tree_separates_root_class_then_applies_dag():
    X, labels = make_blobs(80, class_count=4)
    fixed_params, is_not_root = {"kernel": "linear", "C": 1, "scaling": "none"}, labels != 2
    root_predictions = LSSVM(**fixed_params).fit(X, ~is_not_root).predict(X)
    dag_predictions = LSSVM(scheme="dag", **fixed_params).fit(X[is_not_root], labels[is_not_root]).predict(X)
    predictions = LSSVM(scheme="tree", order=[2], **fixed_params).fit(X, labels).predict(X)
    assert predictions.tolist() == np.where(root_predictions, 2, dag_predictions).tolist()


def test_multiclass_scheme_dag_resolves_cycle_to_last_class():
    cycle = dict(
        zip(MulticlassScheme("ovo", (0, 1, 2)).problems, np.array([[1.0], [-1.0], [1.0]]), strict=True)
    )
    for order in [(0, 1, 2), (0, 2, 1), (1, 2, 0)]:
        assert MulticlassScheme("dag", order).predict(cycle, np.zeros((3, 1), int)).tolist() == [order[-1]]


def compute_exact_outputs(X, targets, queries, cost, degree):
    def compute_kernel(first, second):
        return Fraction(1 + int(first @ second)) ** degree

    rows = [
        [compute_kernel(x, z) + (i == j) / Fraction(cost) for j, z in enumerate(X)] + [1, int(y)]
        for i, (x, y) in enumerate(zip(X, targets, strict=True))
    ]
    rows.append([1] * len(X) + [0, 0])
    for pivot, pivot_row in enumerate(rows):
        pivot_row[:] = [Fraction(x) / pivot_row[pivot] for x in pivot_row]
        for row in rows:
            if row is not pivot_row:
                row[:] = [x - row[pivot] * y for x, y in zip(row, pivot_row, strict=True)]
    *weights, bias = (row[-1] for row in rows)
    return [
        float(bias + sum(weight * compute_kernel(query, x) for weight, x in zip(weights, X, strict=True)))
        for query in queries
    ]


def test_lssvm_degree_six_is_exact_or_rejected():
    rng = np.random.default_rng(0)
    X, labels = rng.integers(-6, 7, (20, 2)), np.arange(20) % 2
    X[1] = X[0]
    rejected_count = 0
    for cost in PARAMETER_GRID[::5]:
        try:
            classifier = LSSVM("polynomial", 6, C=cost, scaling="none").fit(X, labels)
        except FitFailedError:
            rejected_count += 1
            continue
        expected = compute_exact_outputs(X, 2 * labels - 1, X[:6], cost, 6)
        np.testing.assert_allclose(classifier.decision_function(X[:6]), expected, atol=1e-4)
    assert 0 < rejected_count < 7
    with pytest.raises(FitFailedError, match="ill-conditioned"):
        LSSVM("polynomial", 6, scaling="none").fit(X * 1000, labels)


def test_leave_out_solver_is_exact_for_outliers_at_degree_six():
    X, labels = np.random.default_rng(0).integers(-3, 4, (14, 6)), np.arange(14) % 3
    X[[0, 2]] *= 30
    X[7] = X[4]
    matrix, targets = (
        Kernel("polynomial", 6).compute_matrix(PairwiseMatrices(1.0 * X, 1.0 * X)),
        BinaryProblem(0, (0, 1)).encode_targets(labels),
    )
    costs, factorize = find_solvable_costs(matrix, np.array(PARAMETER_GRID))[-1]
    assert factorize is factorize_by_cholesky
    solver, groups = LeaveOutSolver(matrix, targets[:, None], costs, factorize), np.arange(14) // 2
    own_group_outputs, two_group_outputs = (
        solver.predict_without_own_group(search._batch_groups(groups)),
        solver.predict_without_two_groups(0, np.arange(0, 15, 2)),
    )
    for group, other_group in [(0, 0), (1, 1), (2, 2), (3, 1), (1, 0), (5, 2)]:
        is_held_out, is_training = groups == group, ~np.isin(groups, [group, other_group]) & (targets != 0)
        expected = compute_exact_outputs(X[is_training], targets[is_training], X[is_held_out], costs[0], 6)
        classifier = LSSVM("polynomial", 6, C=costs[0], scaling="none").fit(
            X[is_training], targets[is_training]
        )
        np.testing.assert_allclose(classifier.decision_function(X[is_held_out]), expected, rtol=1e-4)
        np.testing.assert_allclose(
            two_group_outputs[0, other_group, is_held_out], expected, rtol=1e-3, atol=1e-4
        )
        if group == other_group:
            np.testing.assert_allclose(own_group_outputs[0, is_held_out, 0], expected, rtol=1e-3, atol=1e-4)
