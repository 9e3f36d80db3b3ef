"""The eight classifiers that Joutsijoki 2016 runs without tuning, on z-scored features."""

import warnings
from typing import Any

import numpy as np
from numba import njit
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from cellqc.estimators.training_data import check_choice, validate_queries, validate_training_data

CLASSIFIER_FACTORIES = {
    "tree": lambda seed: DecisionTreeClassifier(min_samples_split=10, random_state=seed),
    "lda": lambda seed: LinearDiscriminantAnalysis(),
    "logistic": lambda seed: LogisticRegression(C=np.inf, max_iter=500),
    "naive-bayes": lambda seed: GaussianNB(),
}
DENSITY_KERNELS = ("normal", "box", "epanechnikov", "triangle")
MIN_DENSITY = 1e-12


class StandardizedClassifier(ClassifierMixin, BaseEstimator):
    """The scikit-learn classifier `CLASSIFIER_FACTORIES[method]`, applied to standardized features."""

    def __init__(self, method: str = "lda", random_state: int | None = 0) -> None:
        self.method = method
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> "StandardizedClassifier":
        values, labels, _ = validate_training_data(self, X, y, None)
        check_choice("classifier", self.method, CLASSIFIER_FACTORIES)
        self.scaler_ = StandardScaler().fit(values)
        self.classifier_ = CLASSIFIER_FACTORIES[self.method](self.random_state)
        # Without a penalty, the logistic likelihood of separable classes has no maximum to converge to.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.classifier_.fit(self._standardize(values), labels)
        return self

    def _standardize(self, values: np.ndarray) -> np.ndarray:
        return (values - self.scaler_.mean_) / self.scaler_.scale_

    def predict_proba(self, X: Any) -> np.ndarray:
        scaled = self._standardize(validate_queries(self, X))
        return self.classifier_.predict_proba(scaled)

    def predict(self, X: Any) -> np.ndarray:
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


class KernelNaiveBayes(ClassifierMixin, BaseEstimator):
    """Naive Bayes with a kernel density estimate for each class and feature.

    The bandwidth is (MAD/0.6745)·(4/(3n))^0.2. If the MAD is 0, the feature's overall standard deviation
    is used.
    """

    def __init__(self, kernel: str = "normal") -> None:
        self.kernel = kernel

    def fit(self, X: Any, y: Any) -> "KernelNaiveBayes":
        values, labels, _ = validate_training_data(self, X, y, None)
        check_choice("density kernel", self.kernel, DENSITY_KERNELS)
        self.scaler_ = StandardScaler().fit(values)
        scaled = (values - self.scaler_.mean_) / self.scaler_.scale_
        self.class_samples_ = [scaled[labels == label].T.copy() for label in range(len(self.classes_))]
        self.bandwidths_ = [_estimate_bandwidths(class_samples) for class_samples in self.class_samples_]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        queries = (validate_queries(self, X) - self.scaler_.mean_) / self.scaler_.scale_
        kernel_index, columns = DENSITY_KERNELS.index(self.kernel), queries.T.copy()
        joint_log_likelihoods = [
            np.log(class_samples.shape[1])
            + _compute_log_likelihoods(columns, class_samples, bandwidths, kernel_index)
            for class_samples, bandwidths in zip(self.class_samples_, self.bandwidths_, strict=True)
        ]
        return softmax(np.column_stack(joint_log_likelihoods), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]


def _estimate_bandwidths(class_samples: np.ndarray) -> np.ndarray:
    median_deviation = np.median(
        np.abs(class_samples - np.median(class_samples, axis=1, keepdims=True)), axis=1
    )
    return (
        np.where(median_deviation > 1e-9, median_deviation / 0.6745, 1)
        * (4 / (3 * class_samples.shape[1])) ** 0.2
    )


@njit(nogil=True, cache=True, fastmath=True)
def _compute_log_likelihoods(
    queries: np.ndarray, class_samples: np.ndarray, bandwidths: np.ndarray, kernel_index: int
) -> np.ndarray:
    """Return each query's log-likelihood. Both matrices are features × samples; kernels have unit
    variance.
    """
    log_likelihoods = np.zeros(queries.shape[1])
    for feature in range(len(queries)):
        scale = 1 / bandwidths[feature]
        centers = class_samples[feature] * scale
        for query in range(len(log_likelihoods)):
            position, density = queries[feature, query] * scale, 0.0
            for sample in range(len(centers)):
                distance = abs(position - centers[sample])
                if kernel_index == 0:
                    density += np.exp(-distance * distance / 2) / np.sqrt(2 * np.pi)
                elif kernel_index == 1:
                    density += (distance <= np.sqrt(3)) / (2 * np.sqrt(3))
                elif kernel_index == 2:
                    density += max(1 - distance * distance / 5, 0.0) * 0.75 / np.sqrt(5)
                else:
                    density += max(1 - distance / np.sqrt(6), 0.0) / np.sqrt(6)
            log_likelihoods[query] += np.log(max(density * scale / len(centers), MIN_DENSITY))
    return log_likelihoods
