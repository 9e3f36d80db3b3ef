import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

from cellqc.estimators import svm
from cellqc.estimators.distances import METRIC_TITLES, compute_distances, transform_for_metric
from cellqc.estimators.lssvm.classifier import LSSVM
from cellqc.estimators.neighbors import K_GRID, TunedKNeighborsClassifier
from cellqc.metrics.folds import make_grouped_folds
from cellqc.papers.joutsijoki.bag_of_features import BagOfFeatures
from cellqc.papers.joutsijoki.scatter import ScatterSelection, count_label_changes
from cellqc.papers.joutsijoki.untuned import CLASSIFIER_FACTORIES, KernelNaiveBayes, StandardizedClassifier

FEATURES, LABELS = make_classification(90, 8, n_informative=4, n_classes=3, random_state=0)
GROUPS = np.arange(90) // 9
ESTIMATORS = [
    LSSVM(),
    LSSVM("linear", scheme="ovo"),
    LSSVM("polynomial", 6, scheme="dag"),
    LSSVM("polynomial", 2, scheme="tree"),
    TunedKNeighborsClassifier(),
    TunedKNeighborsClassifier("spearman", "squared-inverse"),
    svm.TunedSVC(C=1, gamma=2),
    *map(StandardizedClassifier, CLASSIFIER_FACTORIES),
    KernelNaiveBayes("box"),
    ScatterSelection(),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_estimator_passes_scikit_learn_checks(estimator):
    assert [
        check_result["check_name"]
        for check_result in check_estimator(estimator, on_fail=None)
        if check_result["status"] == "failed"
    ] == []


@given(st.sampled_from(list(METRIC_TITLES)), st.integers(0, 999))
def test_compute_distances_matches_scipy(metric, seed):
    queries, references = np.random.default_rng(seed).normal(size=(2, 20, 7)) * np.arange(1, 8)
    if metric == "spearman":
        expected = 1 - stats.spearmanr(queries, references, axis=1).statistic[:20, 20:]
    else:
        expected = cdist(
            queries,
            references,
            metric,
            **{"V": references.var(axis=0, ddof=1)} if metric == "seuclidean" else {},
        )
    actual = compute_distances(
        transform_for_metric(queries, metric, references),
        transform_for_metric(references, metric, references),
        metric,
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("weights", "reference_weights"),
    [("uniform", "uniform"), ("inverse", "distance"), ("squared-inverse", lambda distances: distances**-2.0)],
)
def test_tuned_k_neighbors_votes_match_scikit_learn(weights, reference_weights):
    reference = make_pipeline(StandardScaler(), KNeighborsClassifier(7, weights=reference_weights)).fit(
        FEATURES[:60], LABELS[:60]
    )
    for metric in ("euclidean", "seuclidean"):
        actual = (
            TunedKNeighborsClassifier(metric, weights, 7)
            .fit(FEATURES[:60], LABELS[:60])
            .predict_proba(FEATURES[60:])
        )
        np.testing.assert_allclose(actual, reference.predict_proba(FEATURES[60:]), atol=1e-6)


def test_tuned_k_neighbors_breaks_ties_by_distance_and_handles_duplicates():
    points, labels = np.array([[0.0], [1], [2], [3]]), ["far", "near", "near", "far"]
    assert TunedKNeighborsClassifier(k=4).fit(points, labels).predict([[1.2], [2.9]]).tolist() == [
        "near",
        "far",
    ]
    assert TunedKNeighborsClassifier(weights="inverse", k=3).fit(points, labels).predict_proba(
        [[0]]
    ).tolist() == [[1, 0]]


@pytest.mark.parametrize("scaling", ["none", "refit"])
def test_tuned_k_neighbors_matches_grouped_grid_search(scaling):
    reference = make_pipeline(
        StandardScaler() if scaling == "refit" else "passthrough", KNeighborsClassifier(weights="distance")
    )
    search = GridSearchCV(reference, {"kneighborsclassifier__n_neighbors": K_GRID}, cv=LeaveOneGroupOut())
    mean_scores = search.fit(FEATURES, LABELS, groups=GROUPS).cv_results_["mean_test_score"]
    classifier = TunedKNeighborsClassifier(weights="inverse", scaling=scaling).fit(FEATURES, LABELS, GROUPS)
    assert classifier.k_ == K_GRID[mean_scores.round(9).argmax()]


def test_tuned_svc_matches_grouped_grid_search(monkeypatch):
    monkeypatch.setattr(svm, "C_GRID", (0.1, 10, 1000, 10000))
    monkeypatch.setattr(svm, "GAMMA_GRID", (0.1, 2, 8))
    grid = {"svc__C": svm.C_GRID, "svc__gamma": svm.GAMMA_GRID}
    reference = GridSearchCV(
        make_pipeline(MinMaxScaler(), SVC()), grid, cv=make_grouped_folds(LABELS, GROUPS)
    ).fit(FEATURES, LABELS)
    best_params = svm.TunedSVC().fit(FEATURES, LABELS, GROUPS).best_params_
    assert {"svc__C": best_params["C"], "svc__gamma": best_params["gamma"]} == reference.best_params_


@pytest.mark.parametrize("create_estimator", [LSSVM, lambda: svm.TunedSVC("linear")])
def test_restore_reproduces_tuned_fit(create_estimator):
    tuned = create_estimator().fit(FEATURES, LABELS, GROUPS)
    restored = create_estimator().restore(FEATURES, LABELS, tuned.get_fitted_state())
    np.testing.assert_array_equal(restored.decision_function(FEATURES), tuned.decision_function(FEATURES))


@pytest.mark.parametrize(
    ("kernel", "distribution"),
    [
        ("normal", stats.norm()),
        ("box", stats.uniform()),
        ("epanechnikov", stats.beta(2, 2)),
        ("triangle", stats.triang(0.5)),
    ],
)
def test_kernel_naive_bayes_matches_scipy_densities(kernel, distribution):
    scaled = StandardScaler().fit(FEATURES[:60]).transform(FEATURES)
    joint_log_likelihoods = []
    for label in range(3):
        class_samples = scaled[:60][LABELS[:60] == label]
        bandwidths = (
            stats.median_abs_deviation(class_samples) / 0.6745 * (4 / (3 * len(class_samples))) ** 0.2
        )
        densities = (
            distribution.pdf(
                distribution.mean() + distribution.std() * (scaled[60:, None] - class_samples) / bandwidths
            )
            * distribution.std()
        )
        joint_log_likelihoods.append(
            np.log(len(class_samples))
            + np.log(np.maximum(densities.mean(axis=1) / bandwidths, 1e-12)).sum(axis=1)
        )
    actual = KernelNaiveBayes(kernel).fit(FEATURES[:60], LABELS[:60]).predict_proba(FEATURES[60:])
    np.testing.assert_allclose(actual, softmax(np.transpose(joint_log_likelihoods), axis=1), atol=1e-8)


def test_bag_of_features_counts_nearest_centers_and_ignores_padding():
    descriptors = np.random.default_rng(0).random((12, 30, 4))
    descriptors[0, 10:] = 0
    bag = BagOfFeatures(5, 4).fit(descriptors.reshape(12, -1))
    expected = np.bincount(cdist(descriptors[0, :10], bag.centers_).argmin(axis=1), minlength=5) / 10
    np.testing.assert_allclose(bag.transform(descriptors.reshape(12, -1))[0], expected)


@given(st.integers(0, 999))
def test_count_label_changes_matches_brute_force_walk(seed):
    rng = np.random.default_rng(seed)
    values, labels, start = rng.normal(size=15), rng.integers(3, size=15), seed % 15
    path = [np.argsort(values)[start]]
    while len(path) < 15:
        path.append(min(set(range(15)) - set(path), key=lambda index: abs(values[index] - values[path[-1]])))
    assert count_label_changes(values, labels, np.array([start])) == np.count_nonzero(np.diff(labels[path]))


def test_scatter_selection_ignores_constant_feature_on_sorted_rows():
    labels, noise = np.repeat([0, 1], 40), np.random.default_rng(0).normal(size=(2, 80))
    values = np.column_stack([np.ones(80), noise[0], noise[1] + 4 * labels])
    assert ScatterSelection(share=0.3).fit(values, labels).get_support().tolist() == [False, False, True]
