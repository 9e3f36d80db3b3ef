import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import minmax_scale
from sklearn.semi_supervised import SelfTrainingClassifier

from cellqc.core.errors import InsufficientLabelsError, LimitExceededError
from cellqc.estimators.factory import build_component
from cellqc.estimators.self_training import SelfTraining
from cellqc.estimators.semi_supervised import UNLABELED
from cellqc.estimators.yatsi import Yatsi
from cellqc.papers.sigdel.perceptron import Perceptron
from cellqc.papers.sigdel.weka import LinearSMO, WekaForest
from cellqc.registry import Part
from cellqc.registry.semi_supervised import LEARNERS


def make_partially_labeled_blobs(seed=0, labels_per_class=4, cluster_std=3.0, class_count=3):
    X, y_true = make_blobs(90, n_features=4, centers=class_count, cluster_std=cluster_std, random_state=seed)
    labels = np.full(len(y_true), UNLABELED)
    for label in range(class_count):
        labels[np.flatnonzero(y_true == label)[:labels_per_class]] = label
    return X, y_true, labels


@pytest.mark.parametrize("passes", [1, None])
@pytest.mark.parametrize("threshold", [0.8, 0.9, 0.95])
@pytest.mark.parametrize("base_classifier", [GaussianNB(), LinearSMO()])
def test_self_training_matches_scikit_learn(base_classifier, threshold, passes):
    X, _, labels = make_partially_labeled_blobs(labels_per_class=12, cluster_std=4)
    classifier = SelfTraining(base_classifier, threshold, passes).fit(X, labels)
    reference = SelfTrainingClassifier(base_classifier, threshold=threshold, max_iter=passes).fit(X, labels)
    np.testing.assert_allclose(classifier.predict_proba(X), reference.predict_proba(X))
    np.testing.assert_array_equal(np.maximum(classifier.pseudo_labels_, labels), reference.transduction_)
    np.testing.assert_array_equal(classifier.labeled_pass_, np.maximum(reference.labeled_iter_, 0))
    assert (classifier.confidence_[classifier.pseudo_labels_ != UNLABELED] >= threshold).all()


def test_self_training_with_threshold_above_one_equals_base_classifier():
    X, _, labels = make_partially_labeled_blobs()
    classifier = SelfTraining(GaussianNB(), 1.01).fit(X, labels)
    reference = GaussianNB().fit(X[labels >= 0], labels[labels >= 0])
    np.testing.assert_array_equal(classifier.predict_proba(X), reference.predict_proba(X))
    assert "confident enough" in classifier.stop_reason_


@given(st.integers(0, 999), st.sampled_from([10, 20, 30]), st.floats(0.2, 3))
def test_yatsi_matches_brute_force(seed, neighbor_count, unlabeled_weight):
    X, _, labels = make_partially_labeled_blobs(seed, cluster_std=6)
    classifier = Yatsi(GaussianNB(), neighbor_count, unlabeled_weight).fit(X, labels)
    is_labeled = labels >= 0
    assert classifier.weights_[~is_labeled].sum() == pytest.approx(unlabeled_weight * is_labeled.sum())
    prelabels = np.where(is_labeled, labels, GaussianNB().fit(X[is_labeled], labels[is_labeled]).predict(X))
    weights = np.where(is_labeled, 1, unlabeled_weight * 12 / 78)
    scaled = minmax_scale(X)
    for row in np.flatnonzero(~is_labeled):
        neighbor_indices = np.argsort(np.linalg.norm(scaled - scaled[row], axis=1))[1 : neighbor_count + 1]
        votes = np.bincount(prelabels[neighbor_indices], weights[neighbor_indices], 3).round(9)
        expected = prelabels[row] if votes[prelabels[row]] == votes.max() else votes.argmax()
        assert classifier.transduction_[row] == expected
        assert classifier.confidence_[row] == pytest.approx(votes.max() / votes.sum())


def test_yatsi_with_equal_weights_matches_nearest_neighbors():
    X, _, labels = make_partially_labeled_blobs(cluster_std=6)
    classifier = Yatsi(GaussianNB(), 10, trust=78 / 12).fit(X, labels)
    reference = KNeighborsClassifier(10).fit(classifier.scaler_.transform(X), classifier.prelabels_)
    queries = X + 0.5
    expected = reference.predict_proba(classifier.scaler_.transform(queries))
    np.testing.assert_allclose(classifier.predict_proba(queries), expected)


@pytest.mark.parametrize("wrapper", [SelfTraining, Yatsi])
@pytest.mark.parametrize("labels_per_class", [1, 5])
@pytest.mark.parametrize("name", [entry.name for entry in LEARNERS] + ["scores only"])
def test_semi_supervised_wrappers_accept_any_classifier(name, labels_per_class, wrapper):
    X, y_true, labels = make_partially_labeled_blobs(1, labels_per_class, cluster_std=0.7)
    settings = {"trees": 10} if name == "sigdel-rf" else {}
    base_classifier = (
        RidgeClassifier() if name == "scores only" else build_component("learner", Part(name, settings))
    )
    # Non-contiguous class indices, as when a class has no labels yet.
    classifier = wrapper(base_classifier).fit(X, np.where(labels < 0, labels, labels * 2))
    np.testing.assert_allclose(classifier.predict_proba(X).sum(axis=1), 1)
    assert (classifier.pseudo_labels_[labels >= 0] == UNLABELED).all()
    if labels_per_class > 1:
        assert np.mean(classifier.transduction_ == y_true * 2) > 0.9


@pytest.mark.parametrize("wrapper", [SelfTraining, Yatsi])
def test_semi_supervised_wrappers_reject_single_class(wrapper):
    X, _, labels = make_partially_labeled_blobs()
    with pytest.raises(InsufficientLabelsError):
        wrapper(GaussianNB()).fit(X, np.minimum(labels, 0))


@pytest.mark.parametrize("class_count", [2, 3])
def test_perceptron_matches_scikit_learn_updates(class_count):
    X, y_true, _ = make_partially_labeled_blobs(class_count=class_count)
    untrained = Perceptron(epochs=0).fit(X, y_true)
    inputs = untrained.scaler_.transform(X)
    reference = MLPClassifier(
        (len(untrained.hidden_),),
        activation="logistic",
        solver="sgd",
        alpha=0,
        batch_size=1,
        learning_rate_init=0.3,
        momentum=0.2,
        nesterovs_momentum=False,
        shuffle=False,
    ).partial_fit(inputs[:1], y_true[:1], classes=range(class_count))
    del reference._optimizer
    reference.coefs_ = [layer[:, :-1].T.copy() for layer in (untrained.hidden_, untrained.output_)]
    reference.intercepts_ = [layer[:, -1].copy() for layer in (untrained.hidden_, untrained.output_)]
    rng = np.random.default_rng(0)
    rng.uniform(size=untrained.hidden_.size + untrained.output_.size)
    for _ in range(2):
        order = rng.permutation(len(y_true))
        reference.partial_fit(inputs[order], y_true[order])
    classifier = Perceptron(epochs=2).fit(X, y_true)
    np.testing.assert_allclose(classifier.predict_proba(X), reference.predict_proba(inputs), atol=1e-8)


def test_perceptron_rejects_excessive_update_count():
    with pytest.raises(LimitExceededError):
        Perceptron().fit(np.zeros((100, 10_000)), np.arange(100) % 2)


def test_weka_forest_samples_six_of_45_features():
    X = np.random.default_rng(0).random((10, 45))
    assert WekaForest(trees=1).fit(X, np.arange(10) % 2).forest_.max_features == 6
