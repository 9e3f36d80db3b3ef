"""Approximations of the Weka default classifiers that Sigdel 2014 used."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC


class LinearSMO(ClassifierMixin, BaseEstimator):
    """A linear SVM on inputs in [0, 1].

    Platt's sigmoid is fitted to the training rows, as Weka does, since a class may have only one label.
    """

    def __init__(self, C: float = 1.0) -> None:
        self.C = C

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.scaler_ = MinMaxScaler().fit(X)
        rows = np.arange(len(y))
        self.calibrated_ = CalibratedClassifierCV(
            SVC(kernel="linear", C=self.C), cv=[(rows, rows)], ensemble=True
        ).fit(self.scaler_.transform(X).astype(float), y)
        self.classes_ = self.calibrated_.classes_
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.calibrated_.calibrated_classifiers_[0].estimator.predict(self.scaler_.transform(X))

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.calibrated_.predict_proba(self.scaler_.transform(X))


class WekaForest(ClassifierMixin, BaseEstimator):
    """Entropy trees that try floor(log2 d) + 1 of the d features at each split."""

    def __init__(self, trees: int = 100, random_state: int = 0) -> None:
        self.trees = trees
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.forest_ = RandomForestClassifier(
            self.trees,
            criterion="entropy",
            max_features=X.shape[1].bit_length(),
            random_state=self.random_state,
        ).fit(X, y)
        self.classes_ = self.forest_.classes_
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.forest_.predict(X)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.forest_.predict_proba(X)
