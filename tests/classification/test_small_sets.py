"""The parts of the review policy that allow for few samples, and for changes of color."""

from dataclasses import replace

import numpy as np
import pytest

from cellqc import api
from cellqc.classification.dataset import Dataset, DatasetRow
from cellqc.classification.expected_performance import estimate_performance
from cellqc.classification.training import train_model
from cellqc.compat.review_policies import ReviewPolicy2
from cellqc.estimators.kernel_ridge import BlockKernelRidge
from cellqc.extraction.color_shifts import iter_renderings
from cellqc.features.matrix import FeatureMatrix
from cellqc.io.image_data import ImageData
from cellqc.registry import Part, Recipe

SETTINGS = {"gamma": 0.5, "ridge": 0.03}
RECIPE = Recipe("points", "", (), Part("kernel-ridge", SETTINGS))
FEATURE_COUNT = 60
# A nuisance moves the last ten features. The classes differ in the first thirty.
SHIFT = np.r_[np.zeros(FEATURE_COUNT - 10), np.full(10, 3.0)].astype(np.float32)


def create_dataset(group_count, seed, noise_sd=1.0):
    """Each group has one sample of each of three classes."""
    labels = np.repeat(np.arange(3), group_count)
    values = np.random.default_rng(seed).normal(0, noise_sd, (len(labels), FEATURE_COUNT))
    values[:, :30] += 5 * np.eye(3)[labels].repeat(10, axis=1)
    rows = [DatasetRow(str(index), index) for index in range(len(labels))]
    features = FeatureMatrix(values.astype(np.float32), (("table", FEATURE_COUNT),))
    return Dataset(rows, features, labels, ["a", "b", "c"], np.tile(np.arange(group_count), 3))


def compute_graded_fraction(model, values):
    return np.mean([result.status == "graded" for result in model.grade_vectors([""] * len(values), values)])


def test_review_policy_allows_for_few_groups():
    new_values = create_dataset(50, 100, noise_sd=1.25).features.values
    models = [train_model(create_dataset(6, seed), RECIPE) for seed in range(5)]
    released_models = [replace(model, review_policy_type=ReviewPolicy2) for model in models]
    current, released = (
        np.mean([compute_graded_fraction(model, new_values) for model in variant])
        for variant in (models, released_models)
    )
    assert current > 0.85 and current > released + 0.1
    assert all(compute_graded_fraction(model, new_values[:, ::-1]) < 0.05 for model in models)


def test_train_model_ignores_nuisance_shift_after_saving(tmp_path):
    dataset, new_values = create_dataset(20, 0), create_dataset(30, 1).features.values
    assert compute_graded_fraction(train_model(dataset, RECIPE), new_values + SHIFT) < 0.2
    rows = [replace(row, nuisance_shifts=SHIFT[None]) if row.index < 3 else row for row in dataset.rows]
    model = train_model(replace(dataset, rows=rows), RECIPE)
    api.save_model(model, tmp_path / "model")
    np.testing.assert_allclose(
        api.load_model(tmp_path / "model").predict_probabilities(new_values + SHIFT),
        model.predict_probabilities(new_values),
        atol=0.01,
    )
    assert compute_graded_fraction(model, new_values + SHIFT) > 0.8


def test_kernel_ridge_keeps_nuisance_that_separates_classes():
    labels = np.arange(40) % 2
    values = np.random.default_rng(0).normal(size=(40, FEATURE_COUNT)) + labels[:, None] * SHIFT
    estimator = BlockKernelRidge(**SETTINGS).fit(values, labels, nuisance_shifts=SHIFT[None])
    assert not len(estimator.nuisance_axes_)


def test_estimate_performance_counts_input_failures():
    model = train_model(create_dataset(20, 0), RECIPE)
    failing_model = replace(model, card=replace(model.card, input_failure_rate=0.25))
    assert 1 - estimate_performance(failing_model).review_fraction == pytest.approx(
        0.75 * (1 - estimate_performance(model).review_fraction)
    )


def test_iter_renderings_changes_only_color_images():
    pixels = (np.random.default_rng(0).uniform(100, 140, (64, 64, 3)) * [1, 0.8, 0.6]).astype(np.uint8)
    gray, stretched, stretched_by_channel = iter_renderings(ImageData.from_array(pixels))
    assert gray.kind == "grey" and np.ptp(stretched.pixels) == 255
    assert (np.ptp(stretched_by_channel.pixels, axis=(0, 1)) == 255).all()
    assert not list(iter_renderings(gray))
