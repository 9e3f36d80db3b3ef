import numpy as np
import pytest
from autograd import grad
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate
from sklearn.feature_selection import f_classif
from sklearn.metrics import roc_auc_score

from cellqc.core.errors import InsufficientLabelsError
from cellqc.estimators.fisher import FisherSelection, compute_fisher_scores
from cellqc.evaluation.separation import measure_separation
from cellqc.papers.kavitha import vcnn


def make_dataset(seed, class_count=3, row_count=60):
    labels = np.arange(row_count) % class_count
    return np.random.default_rng(seed).normal(size=(row_count, 4)) + labels[:, None] * [0, 0.2, 4, -4], labels


@given(st.integers(0, 999), st.integers(2, 4))
def test_compute_fisher_scores_is_scaled_f_statistic(seed, class_count):
    values, labels = make_dataset(seed, class_count)
    scaled = compute_fisher_scores(values, labels) * (len(labels) - class_count) / (class_count - 1)
    np.testing.assert_allclose(scaled, f_classif(values, labels)[0], atol=1e-9)


def test_fisher_selection_keeps_strong_features_and_always_the_best():
    values, labels = make_dataset(0)
    values[:, 0] = 0.1
    assert FisherSelection().fit(values, labels).get_support().tolist() == [False, False, True, True]
    assert FisherSelection().fit(values[:, :2], labels).get_support().tolist() == [False, True]


def test_initialize_weights_matches_published_parameter_count():
    assert sum(weight.size for weight in vcnn.initialize_weights(11, 2, np.random.default_rng(0))) == 121_762


def test_compute_logits_matches_direct_convolution():
    rng = np.random.default_rng(0)
    weights = [layer + rng.normal(0, 0.01, layer.shape) for layer in vcnn.initialize_weights(4, 3, rng)]
    row = rng.normal(size=4)
    image = (row @ weights[0] + weights[1]).reshape(28, 28, 1)
    for filters, biases in (weights[2:4], weights[4:6]):
        planes = np.dstack([correlate(image, kernel.reshape(3, 3, -1), "valid") for kernel in filters.T])
        half = len(planes) // 2
        image = (
            np.maximum(planes + biases, 0)[: 2 * half, : 2 * half].reshape(half, 2, half, 2, 32).max((1, 3))
        )
    expected = np.maximum(image.ravel() @ weights[6] + weights[7], 0) @ weights[8] + weights[9]
    np.testing.assert_allclose(vcnn.compute_logits(weights, row[None])[0], expected, atol=1e-10)


def test_compute_cross_entropy_gradient_matches_finite_differences():
    rng = np.random.default_rng(1)
    weights, (inputs, labels) = vcnn.initialize_weights(4, 3, rng), make_dataset(1, row_count=3)
    one_hot = np.eye(3)[labels]
    for layer, gradient in enumerate(grad(vcnn.compute_cross_entropy)(weights, inputs, one_hot)):
        step = rng.normal(0, 1e-8, gradient.shape)
        forward_loss, backward_loss = (
            vcnn.compute_cross_entropy(
                [weight + sign * step if index == layer else weight for index, weight in enumerate(weights)],
                inputs,
                one_hot,
            )
            for sign in (1, -1)
        )
        assert (forward_loss - backward_loss) / 2 == pytest.approx(
            (gradient * step).sum(), rel=1e-4, abs=1e-15
        )


def test_vector_cnn_learns_and_is_deterministic():
    first, repeated = (vcnn.VectorCNN().fit(*make_dataset(0)) for _ in range(2))
    values, labels = make_dataset(9, row_count=600)
    assert first.score(values, labels) > 0.9
    np.testing.assert_array_equal(first.predict_proba(values), repeated.predict_proba(values))


def test_measure_separation_matches_scikit_learn_and_brute_force_bootstrap():
    rng = np.random.default_rng(0)
    is_positive = np.arange(60) < 25
    values = np.round(rng.normal(size=60) - is_positive, 1)
    separation = measure_separation(values, is_positive)
    assert not separation.higher
    assert separation.auc == pytest.approx(roc_auc_score(is_positive, -values))
    resamples = ((rng.choice(values[:25], 25), rng.choice(values[25:], 35)) for _ in range(2000))
    bootstrap_aucs = [
        0.5 + np.sign(negative_values - positive_values[:, None]).mean() / 2
        for positive_values, negative_values in resamples
    ]
    assert separation.interval == pytest.approx(np.quantile(bootstrap_aucs, [0.025, 0.975]), abs=0.02)
    # Duplicates within a group do not narrow the interval.
    duplicated = measure_separation(np.tile(values, 5), np.tile(is_positive, 5), np.tile(np.arange(60), 5))
    assert duplicated.interval == pytest.approx(separation.interval, abs=0.02)
    with pytest.raises(InsufficientLabelsError):
        measure_separation(values, is_positive, is_positive.astype(int))
