from itertools import combinations

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

from cellqc.core.errors import InvalidParameterError, LimitExceededError
from cellqc.estimators.fusion.members import LeastSquaresMember
from cellqc.estimators.fusion.sum_rule import MAX_ROWS, SumRuleClassifier
from cellqc.papers.nanni.floating_selection import FloatingSelection, run_floating_search

BLOCKS = (("a/1", 4), ("a/2", 4), ("a/3", 4), ("b", 4))


def make_dataset(seed, row_count=90, strengths=(1, 1, 1, 1)):
    rng = np.random.default_rng(seed)
    y = np.arange(row_count) % 3
    signal = np.hstack([strength * np.eye(4)[y] for strength in strengths])
    return (5 + signal + rng.normal(size=signal.shape)).astype(np.float32), y


def test_least_squares_member_matches_kernel_ridge_on_hellinger_distances():
    (X, y), queries = make_dataset(0), make_dataset(1)[0]
    roots = np.sqrt(X.astype(float))
    gamma = 0.6 / roots.var(axis=0).sum()
    reference = KernelRidge(alpha=0.15, kernel="precomputed").fit(
        rbf_kernel(roots, gamma=gamma) + 1, 2 * np.eye(3)[y] - 1
    )
    expected = reference.predict(rbf_kernel(np.sqrt(queries), roots, gamma) + 1)
    assert LeastSquaresMember(X, y, (0, 0.6, 0.15)).compute_scores(queries) == pytest.approx(
        expected, abs=1e-3
    )


def test_sum_rule_averages_within_ensembles_first():
    X, y = make_dataset(0)
    member_probabilities = [
        SumRuleClassifier().fit(block, y).predict_proba(block) for block in np.hsplit(X, 4)
    ]
    fused = SumRuleClassifier(BLOCKS).fit(X, y).predict_proba(X)
    assert fused == pytest.approx(
        (np.mean(member_probabilities[:3], axis=0) + member_probabilities[3]) / 2, abs=1e-5
    )


@pytest.mark.parametrize("member", ["ls-svm", "svm"])
def test_sum_rule_beats_every_member_and_restores_exactly(member):
    (X, y), (queries, y_true) = make_dataset(0, 90, (2, 2)), make_dataset(1, 600, (2, 2))
    blocks, names = (("a", 4), ("b", 4)), np.array(["x", "y", "z"])
    classifier = SumRuleClassifier(blocks, member).fit(X, names[y])
    best_member_accuracy = (
        (classifier.predict_member_proba(queries).argmax(axis=2) == y_true).mean(axis=1).max()
    )
    assert classifier.score(queries, names[y_true]) > best_member_accuracy + 0.03
    restored = SumRuleClassifier(blocks, member).restore(X, names[y], classifier.get_fitted_state())
    assert np.array_equal(restored.predict_proba(queries), classifier.predict_proba(queries))


def test_sum_rule_tuning_holds_out_whole_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 4)
    X = rng.normal(size=(30, 20))[groups] + rng.normal(0, 0.01, (120, 20))
    # The label depends only on the group, so a member that is tuned without leakage has low confidence.
    assert SumRuleClassifier().fit(X, groups % 2, groups).inverse_temperatures_ < 1
    assert SumRuleClassifier().fit(X, groups % 2).inverse_temperatures_ > 5


def test_sum_rule_handles_constant_blocks_and_tiny_datasets():
    X = np.hstack(
        [np.zeros((4, 4)), np.ones((4, 4)), np.full((4, 4), 0.1), np.eye(2)[[0, 1, 0, 1]].repeat(2, axis=1)]
    )
    classifier = SumRuleClassifier(BLOCKS).fit(X, [0, 1, 0, 1], groups=["g"] * 4)
    assert classifier.predict_proba(X).sum(axis=1) == pytest.approx(1)
    assert classifier.predict(X).tolist() == [0, 1, 0, 1]


def test_sum_rule_rejects_too_many_rows_and_unknown_member():
    with pytest.raises(LimitExceededError, match="10,000"):
        SumRuleClassifier().fit(np.zeros((MAX_ROWS + 1, 1)), np.arange(MAX_ROWS + 1) % 2)
    with pytest.raises(InvalidParameterError, match="ls-svm, svm"):
        SumRuleClassifier(member="tree").fit(*make_dataset(0))


def test_run_floating_search_can_remove_first_selected_member():
    subset_scores = {(0,): 5, (0, 1): 6, (0, 1, 2): 7, (1, 2): 8, (1, 2, 3): 9}
    assert run_floating_search(lambda subset: subset_scores.get(subset, 0), 5, 3) == (1, 2, 3)


@pytest.mark.parametrize("seed", range(5))
def test_run_floating_search_finds_optimum_of_additive_objective(seed):
    member_scores = np.random.default_rng(seed).normal(size=7)
    subsets = [subset for size in (1, 2, 3, 4) for subset in combinations(range(7), size)]

    def score_subset(subset):
        return member_scores[list(subset)].sum()

    assert run_floating_search(score_subset, 7, 4) == max(subsets, key=score_subset)


def test_floating_selection_keeps_informative_members():
    X, y = make_dataset(0, 150, (0, 1.5, 0, 1.5))
    selection = FloatingSelection(BLOCKS, most_members=2).fit(X, y)
    assert selection.weights_.tolist() == [0, 0.5, 0, 0.5]
    assert list(selection.members_) == [1, 3]
