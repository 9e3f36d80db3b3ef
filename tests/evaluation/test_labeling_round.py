import numpy as np
import pytest
from sklearn.datasets import make_blobs

from cellqc.core.progress import ignore_progress
from cellqc.estimators.embedding import Embedder
from cellqc.estimators.semi_supervised import UNLABELED
from cellqc.evaluation import label_check, labeling_round
from cellqc.evaluation.labeling_round import (
    CheckResult,
    SemiSupervisedMethod,
    evaluate_on_check_rows,
    train_round,
)
from cellqc.evaluation.learning_curves import simulate_query_order
from cellqc.evaluation.trend import describe_trend
from cellqc.features.matrix import FeatureMatrix
from cellqc.papers.sigdel import suite as sigdel


@pytest.fixture(scope="module")
def blobs():
    X, y_true = make_blobs(150, n_features=20, centers=3, cluster_std=5, random_state=0)
    return X.astype(np.float32), Embedder().fit_transform(X.astype(np.float32)), y_true


def test_simulate_query_order_ignores_unqueried_labels(blobs):
    _, embedding, y_true = blobs
    queried_rows, _ = simulate_query_order(embedding, y_true, np.arange(150), 60)
    scrambled_labels = (y_true + 1 + np.arange(150)) % 3
    scrambled_labels[queried_rows[:40]] = y_true[queried_rows[:40]]
    np.testing.assert_array_equal(
        simulate_query_order(embedding, scrambled_labels, np.arange(150), 60)[0], queried_rows
    )


@pytest.mark.parametrize(
    "method",
    [
        SemiSupervisedMethod(),
        SemiSupervisedMethod("yatsi", "sigdel-nb"),
        SemiSupervisedMethod("self-training", "sigdel-j48"),
    ],
)
def test_evaluate_on_check_rows_excludes_own_group(method):
    # Duplicate pairs with random labels: only leakage within a pair could beat chance.
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(80, 30)).repeat(2, axis=0), rng.integers(2, size=80).repeat(2)
    labels[140:] = UNLABELED
    embedding = Embedder().fit_transform(X.astype(np.float32))
    check_result = evaluate_on_check_rows(
        method, embedding, labels, np.arange(160) // 2, np.arange(0, 140, 2)
    )
    assert max(check_result.supervised_correct.mean(), check_result.semi_supervised_correct.mean()) < 0.7


@pytest.mark.parametrize(("semi_supervised_error_count", "expected_passes"), [(2, 0), (1, 5), (0, 5)])
def test_train_round_selects_supervised_estimator_only_with_clear_lead(
    blobs, monkeypatch, semi_supervised_error_count, expected_passes
):
    _, embedding, y_true = blobs
    check_result = CheckResult(np.arange(9), np.ones(9, bool), np.arange(9) >= semi_supervised_error_count)
    monkeypatch.setattr(labeling_round, "evaluate_on_check_rows", lambda *args, **kwargs: check_result)
    labels = np.where(np.arange(150) < 20, y_true, UNLABELED)
    assert (
        train_round(
            SemiSupervisedMethod(), embedding, labels, np.arange(150), check_result.rows
        ).estimator.passes
        == expected_passes
    )


@pytest.mark.parametrize(
    ("correct_count_before", "correct_count_after", "check_count", "expected_text"),
    [
        (2, 8, 8, "too few"),
        (20, 26, 30, "still helping"),
        (55, 55, 60, "stopped"),
        (11, 12, 16, "too small"),
        (26, 20, 30, "wrong labels"),
    ],
)
def test_describe_trend_matches_accuracy_change(
    correct_count_before, correct_count_after, check_count, expected_text
):
    assert expected_text in describe_trend(
        np.arange(check_count) < correct_count_before, np.arange(check_count) < correct_count_after, 50, 100
    )


def test_find_suspect_labels_ranks_flipped_labels_first(blobs):
    _, embedding, y_true = blobs
    labels = y_true.copy()
    labels[:6] = (labels[:6] + 1) % 3
    top_suspects = label_check.find_suspect_labels(embedding, labels, np.arange(150))[:7]
    assert {(row, y_true[row]) for row in range(6)} <= {
        (suspect.row, suspect.suggested_class) for suspect in top_suspects
    }


def test_sample_labeled_mask_includes_every_class():
    labels = np.repeat([0, 1, 2], [200, 100, 5])
    is_labeled = sigdel.sample_labeled_mask(labels, np.arange(305) // 5, 2, seed=0)
    assert np.bincount(labels[is_labeled]).tolist() == [4, 2, 1]
    assert len(set(np.flatnonzero(is_labeled) // 5)) == 3


def test_build_study_produces_full_table(blobs, monkeypatch):
    X, _, y_true = blobs
    monkeypatch.setattr(sigdel, "LABELED_PERCENTAGES", (1, 20))
    features = FeatureMatrix(X, (("table", 20),))
    rows = sigdel.build_study(repeats=1).run(
        features, y_true, np.arange(150), list("abc"), 0, ignore_progress
    )
    assert len({row["name"] for row in rows}) == 5 * 3 * 2
    assert all(row["accuracy"] > 0.7 for row in rows if row["column"] == "20%")
