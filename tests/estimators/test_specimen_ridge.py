import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

from cellqc.estimators.specimen_ridge import SpecimenRidge, TextureKernel, compute_balanced_weights

LABELS = np.arange(30) % 2


def fit_classifier(values, sample_weights):
    return SpecimenRidge.fit(
        TextureKernel((("texture", 5),), None, 0.5), values, LABELS, 2, np.arange(30), sample_weights
    )


def test_specimen_ridge_matches_scikit_learn():
    rng = np.random.default_rng(0)
    values, weights = rng.uniform(size=(30, 7)), rng.uniform(0.5, 2, 30)
    classifier = fit_classifier(values, weights)
    texture, morphology = values[:, :5], values[:, 5:] - np.average(values[:, 5:], 0, weights)
    morphology /= np.sqrt(2 * np.average(morphology**2, 0, weights))
    gram = rbf_kernel(texture / texture.std(axis=0) / np.sqrt(5), gamma=0.5) + 1
    gram += classifier.morphology_weight * morphology @ morphology.T
    expected = KernelRidge(alpha=classifier.ridge, kernel="precomputed").fit(gram, 2 * LABELS - 1, weights)
    assert classifier.predict_scores(values)[0][:, 1] == pytest.approx(expected.predict(gram), abs=1e-6)


def test_specimen_ridge_treats_a_missing_measurement_as_the_mean():
    values = np.random.default_rng(0).normal(size=(30, 7))
    values[:, 5] += 3 * LABELS
    values[:, 6] = np.nan
    classifier, queries = fit_classifier(values, np.ones(30)), values[[0, 0]]
    queries[:, 5] = np.nan, values[:, 5].mean()
    missing_scores, mean_scores = classifier.predict_scores(queries)[0]
    assert missing_scores == pytest.approx(mean_scores)


def test_compute_balanced_weights_gives_colonies_and_classes_equal_weight():
    weights = compute_balanced_weights(
        np.array([0, 0, 0, 1]), np.array([7, 7, 8, 9]), np.array([3, 1, 1, 12])
    )
    assert weights == pytest.approx([0.75, 0.25, 1, 2])
