"""The review policy, on low-dimensional synthetic points with known labels."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from cellqc import api
from cellqc.classification.cross_validation import OutOfFoldPredictions, cross_validate
from cellqc.classification.dataset import Dataset, DatasetRow
from cellqc.classification.expected_performance import (
    estimate_performance,
    estimate_review_fraction_from_scores,
)
from cellqc.classification.predictions import Predictions, predict_with_distances
from cellqc.classification.review_policy import ReviewPolicy
from cellqc.classification.similarity import SimilarityIndex
from cellqc.classification.training import train_model
from cellqc.estimators import UNLABELED
from cellqc.estimators.block_scaling import compute_neighbor_spacings, compute_squared_distances
from cellqc.estimators.factory import compute_class_scores
from cellqc.estimators.kernel_ridge import BlockKernelRidge
from cellqc.features.matrix import FeatureMatrix
from cellqc.metrics.conformal import fit_conformal_thresholds
from cellqc.metrics.thresholds import Aims, fit_review_thresholds
from cellqc.registry import Part, Recipe
from cellqc.reports.card import count_tested_labels as counts_tested
from cellqc.reports.card import describe_untested_labels

RECIPE = Recipe("points", "", (), Part("kernel-ridge", {"gamma": 0.5, "ridge": 0.3}))
CLASSES = ["good", "semigood", "bad"]


def make_point_dataset(counts, seed, separation=3.0, first_axis=0):
    """Return Gaussian clusters, with each class offset along its own axis."""
    labels = np.repeat(np.arange(len(counts)), counts)
    values = (
        np.random.default_rng(seed).normal(size=(len(labels), 8))
        + separation * np.eye(8)[labels + first_axis]
    )
    rows = [DatasetRow(str(index), index) for index in range(len(labels))]
    features = FeatureMatrix(values.astype(np.float32), (("table", 8),))
    return Dataset(rows, features, labels, CLASSES[: len(counts)], np.arange(len(labels)))


def grade_dataset(model, dataset):
    return model.grade_vectors(dataset.names, dataset.features.values)


def compute_coverage_and_accuracy(model, dataset):
    pairs = zip(grade_dataset(model, dataset), dataset.labels, strict=True)
    is_correct = [result.grade == CLASSES[label] for result, label in pairs if result.status == "graded"]
    return len(is_correct) / len(dataset.rows), np.mean(is_correct or [1])


@pytest.fixture(scope="module")
def boundary_dataset():
    """900 points, of which the 90 nearest to a class boundary and 10 others are labeled."""
    dataset = make_point_dataset([300] * 3, 0)
    margin = np.diff(np.sort(dataset.features.values[:, :3]))[:, -1]
    is_labeled = np.isin(np.arange(900), [*np.argsort(margin)[:90], *range(0, 900, 90)])
    return replace(dataset, labels=np.where(is_labeled, dataset.labels, UNLABELED))


def test_train_model_with_pool_reviews_less_on_boundary_labels(boundary_dataset):
    new_data = make_point_dataset([400] * 3, 1)
    coverage_without_pool, _ = compute_coverage_and_accuracy(
        train_model(boundary_dataset.select_rows(boundary_dataset.is_labeled), RECIPE), new_data
    )
    model = train_model(boundary_dataset, RECIPE)
    fraction, accuracy = compute_coverage_and_accuracy(model, new_data)
    assert fraction > coverage_without_pool + 0.2 and accuracy >= 0.95
    assert 1 - estimate_performance(model).review_fraction == pytest.approx(fraction, abs=0.12)


def test_model_with_pool_grades_identically_after_saving(boundary_dataset, tmp_path):
    model, new_data = train_model(boundary_dataset, RECIPE), make_point_dataset([30] * 3, 1)
    api.save_model(model, tmp_path / "model")
    assert grade_dataset(api.load_model(tmp_path / "model"), new_data) == grade_dataset(model, new_data)


def test_review_policy_prefers_labels_that_contradict_pool():
    scores, is_wrong, zeros = np.tile([9.0, 0], (540, 1)), np.arange(40) % 4 == 0, np.zeros(540)
    predictions = Predictions(scores, zeros.astype(int), zeros, zeros)
    fold_arrays = {"groups": np.arange(40), "folds": np.arange(40) % 5, "is_random_check": np.zeros(40, bool)}
    pool = Predictions(**predictions.to_arrays(np.s_[40:]))
    for y_true, expected_uncertain in ((is_wrong * 0, False), (is_wrong * 1, True)):
        out_of_fold = OutOfFoldPredictions(**predictions.to_arrays(np.s_[:40]), y_true=y_true, **fold_arrays)
        policy = ReviewPolicy(out_of_fold, pool, CLASSES[:2], Aims(class_error=1), 1.0)
        assert policy.is_uncertain(pool).all() == expected_uncertain


def test_cross_validate_ignores_machine_label_values(boundary_dataset):
    rows = [
        replace(row, origin="person" if is_labeled else "machine")
        for row, is_labeled in zip(boundary_dataset.rows, boundary_dataset.is_labeled, strict=True)
    ]
    out_of_fold_runs = [
        cross_validate(
            replace(
                boundary_dataset,
                rows=rows,
                labels=np.where(boundary_dataset.is_labeled, boundary_dataset.labels, machine_label),
            ),
            RECIPE,
        )[0]
        for machine_label in (0, 2)
    ]
    np.testing.assert_array_equal(out_of_fold_runs[0].scores, out_of_fold_runs[1].scores)


def test_card_explains_unscored_labels():
    dataset = make_point_dataset([20] * 3, 0)
    assert not describe_untested_labels(train_model(dataset, RECIPE))
    rows = [replace(row, origin="accepted" if row.index % 10 == 0 else "person") for row in dataset.rows]
    model = train_model(replace(dataset, rows=rows), RECIPE)
    assert counts_tested(model) == [18] * 3 and " 6 " in describe_untested_labels(model)


def test_model_reviews_unseen_class():
    model = train_model(make_point_dataset([100] * 3, 0, separation=6), RECIPE)
    assert compute_coverage_and_accuracy(model, make_point_dataset([200] * 3, 1, separation=6))[0] > 0.9
    assert (
        np.mean(
            [
                result.status == "graded"
                for result in grade_dataset(model, make_point_dataset([300], 2, separation=3, first_axis=5))
            ]
        )
        < 0.1
    )


def test_prediction_sets_cover_each_class():
    model, new_data = (
        train_model(make_point_dataset([200] * 3, 0, separation=1.6), RECIPE),
        make_point_dataset([600] * 3, 1, separation=1.6),
    )
    uncertain_pairs = [
        pair
        for pair in zip(grade_dataset(model, new_data), new_data.labels, strict=True)
        if pair[0].cause == "uncertain"
    ]
    assert np.mean([bool(result.prediction_set) for result, _ in uncertain_pairs]) > 0.4
    assert all(
        result.prediction_set[0] == result.grade for result, _ in uncertain_pairs if result.prediction_set
    )
    for index, name in enumerate(CLASSES):
        assert (
            np.mean(
                [
                    name in (result.prediction_set or CLASSES)
                    for result, label in uncertain_pairs
                    if label == index
                ]
            )
            > 0.92
        )


def test_fit_conformal_thresholds_never_excludes_class_with_few_labels():
    probabilities, y_true = (
        softmax(np.random.default_rng(0).normal(size=(58, 2)), axis=1),
        np.repeat([0, 1], [40, 18]),
    )
    thresholds = fit_conformal_thresholds(probabilities, y_true, np.ones(58, bool))
    assert thresholds[0] == np.sort(probabilities[:40, 0])[1] and thresholds[1] == 0


def test_model_caps_confidence_after_missing_rare_class():
    dataset = make_point_dataset([30, 11, 3], 0, separation=8)
    dataset.features.values[-3:-1] = make_point_dataset([2], 5, separation=8).features.values
    model = train_model(dataset, RECIPE)
    assert model.card.scores.confusion[2][0] >= 2
    assert (
        max(result.confidence for result in grade_dataset(model, make_point_dataset([50], 1, separation=8)))
        < 0.94
    )


def test_estimate_review_fraction_matches_observed_fraction():
    model = train_model(make_point_dataset([150] * 3, 0, separation=2.5), RECIPE)
    out_of_fold = model.out_of_fold
    fraction = estimate_review_fraction_from_scores(
        out_of_fold.scores, out_of_fold.predicted, out_of_fold.y_true, out_of_fold.groups, CLASSES
    )
    assert fraction == pytest.approx(
        1 - compute_coverage_and_accuracy(model, make_point_dataset([500] * 3, 1, separation=2.5))[0],
        abs=0.08,
    )


@given(st.integers(0, 1000))
def test_fit_review_thresholds_meets_targets_in_expectation_without_labels(seed):
    probabilities = softmax(4 * np.random.default_rng(seed).normal(size=(300, 3)), axis=1)
    predicted = probabilities.argmax(axis=1)
    is_automatic = ~fit_review_thresholds(
        probabilities, predicted, np.full(300, UNLABELED), CLASSES, Aims()
    ).needs_review(probabilities, predicted)
    assert probabilities.max(axis=1)[is_automatic].mean() >= 0.95
    for index in range(3):
        assert (
            probabilities[is_automatic & (predicted != index), index].sum()
            <= 0.05 * probabilities[:, index].sum() + 1e-6
        )


@pytest.mark.parametrize("class_count", [2, 3])
def test_predict_with_distances_matches_separate_computations(class_count):
    dataset, new_data = make_point_dataset([20] * class_count, 0), make_point_dataset([9], 1).features.values
    classifier = BlockKernelRidge(gamma=0.5, ridge=0.1).fit(dataset.features.values, dataset.labels)
    similarity_index = SimilarityIndex(dataset.features.values, dataset.features.blocks, RECIPE)
    predictions = predict_with_distances(classifier, new_data, 3, None)
    np.testing.assert_array_equal(predictions.scores, compute_class_scores(classifier, new_data, 3))
    np.testing.assert_array_equal(predictions.predicted, classifier.predict(new_data))
    np.testing.assert_allclose(
        predictions.distances**2, next(similarity_index.iter_distance_chunks(new_data)).min(axis=1), 1e-5
    )
    np.testing.assert_allclose(classifier.spacings_, similarity_index.spacings, 1e-4)


def test_spacings_match_mean_squared_distance_to_five_neighbors():
    from sklearn.neighbors import NearestNeighbors

    values = np.random.default_rng(0).normal(size=(30, 4))
    expected = (NearestNeighbors().fit(values).kneighbors(n_neighbors=5)[0] ** 2).mean(axis=1)
    np.testing.assert_allclose(compute_neighbor_spacings(compute_squared_distances(values, values)), expected)


def test_kernel_ridge_sketch_matches_exact_fit_and_restores():
    rng, dataset = np.random.default_rng(0), make_point_dataset([200] * 3, 0, separation=4)
    values = dataset.features.values @ rng.normal(size=(8, 700)) + rng.normal(size=(600, 700))
    rows, settings = np.arange(0, 600, 2), {"gamma": 0.5, "ridge": 0.1}
    exact = BlockKernelRidge(**settings).fit(values[rows], dataset.labels[rows])
    sketched = BlockKernelRidge(most_centres=200, sketch=256, **settings).fit(
        values, dataset.labels[rows], rows=rows
    )
    assert sketched.centers_.shape == (150, 256)
    assert np.mean(sketched.predict(values) == exact.predict(values)) > 0.98
    restored = BlockKernelRidge(most_centres=200, sketch=256).restore(
        values[rows], dataset.labels[rows], sketched.get_fitted_state()
    )
    np.testing.assert_array_equal(restored.decision_function(values), sketched.decision_function(values))
