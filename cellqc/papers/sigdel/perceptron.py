"""A perceptron with one hidden layer, trained one sample at a time as in Sigdel 2014.

Its updates equal those of scikit-learn's `MLPClassifier` with a batch size of 1, but run in compiled code.
"""

from typing import Self

import numpy as np
from numba import njit
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import MinMaxScaler

from cellqc.core.errors import LimitExceededError

# The limit per fit, which takes a few minutes. The hidden layer grows with the feature count.
MAX_WEIGHT_UPDATES = 5e11


class Perceptron(ClassifierMixin, BaseEstimator):
    """Inputs scaled to [−1, 1], (features + classes) // 2 logistic units, and SGD with classical momentum."""

    def __init__(
        self, rate: float = 0.3, momentum: float = 0.2, epochs: int = 500, random_state: int = 0
    ) -> None:
        self.rate = rate
        self.momentum = momentum
        self.epochs = epochs
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        sample_count, feature_count = X.shape
        unit_count = (feature_count + len(self.classes_)) // 2
        if sample_count * self.epochs * feature_count * unit_count > MAX_WEIGHT_UPDATES:
            raise LimitExceededError(
                f"The perceptron is too slow for {sample_count:,} labels of {feature_count:,} features. "
                "Choose another learner or a shorter descriptor."
            )
        # Two classes need only one output, since the first class's logit is fixed at 0.
        output_count = 1 if len(self.classes_) == 2 else len(self.classes_)
        self.scaler_ = MinMaxScaler((-1, 1)).fit(X)
        rng = np.random.default_rng(self.random_state)
        self.hidden_ = _initialize_layer(feature_count, unit_count, rng)
        self.output_ = _initialize_layer(unit_count, output_count, rng)
        targets = np.eye(len(self.classes_))[class_indices][:, -output_count:].copy()
        inputs = _append_bias_column(self.scaler_.transform(X))
        velocities = np.zeros_like(self.hidden_), np.zeros_like(self.output_)
        for _ in range(self.epochs):
            order = rng.permutation(sample_count)
            _train_epoch(
                inputs, targets, order, self.hidden_, self.output_, *velocities, self.rate, self.momentum
            )
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        scores = (
            _append_bias_column(expit(_append_bias_column(self.scaler_.transform(X)) @ self.hidden_.T))
            @ self.output_.T
        )
        return softmax(np.pad(scores, ((0, 0), (len(self.classes_) - scores.shape[1], 0))), axis=1)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def _append_bias_column(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.column_stack([values, np.ones(len(values))]))


def _initialize_layer(input_count: int, unit_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return one row of weights per unit, with the bias last, drawn from Glorot's range for logistic
    units.
    """
    bound = np.sqrt(2 / (input_count + unit_count))
    return rng.uniform(-bound, bound, (unit_count, input_count + 1))


@njit(nogil=True, cache=True, fastmath=True)
def _apply_momentum_update(
    weights: np.ndarray, velocity: np.ndarray, inputs: np.ndarray, deltas: np.ndarray, momentum: float
) -> None:
    for unit in range(weights.shape[0]):
        delta = deltas[unit]
        for column in range(weights.shape[1]):
            update = momentum * velocity[unit, column] - delta * inputs[column]
            velocity[unit, column] = update
            weights[unit, column] += update


@njit(nogil=True, cache=True, fastmath=True)
def _compute_weighted_sums(weights: np.ndarray, inputs: np.ndarray, sums: np.ndarray) -> None:
    for unit in range(weights.shape[0]):
        total = 0.0
        for column in range(weights.shape[1]):
            total += weights[unit, column] * inputs[column]
        sums[unit] = total


@njit(nogil=True, cache=True)
def _train_epoch(
    inputs: np.ndarray,
    targets: np.ndarray,
    order: np.ndarray,
    hidden_weights: np.ndarray,
    output_weights: np.ndarray,
    hidden_velocity: np.ndarray,
    output_velocity: np.ndarray,
    learning_rate: float,
    momentum: float,
) -> None:
    unit_count, output_count = len(hidden_weights), len(output_weights)
    activations, hidden_deltas, output_deltas = (
        np.ones(unit_count + 1),
        np.empty(unit_count),
        np.empty(output_count),
    )
    for row in order:
        _compute_weighted_sums(hidden_weights, inputs[row], activations)
        for unit in range(unit_count):
            activations[unit] = 1 / (1 + np.exp(-activations[unit]))
        _compute_weighted_sums(output_weights, activations, output_deltas)
        if output_count == 1:
            output_deltas[0] = 1 / (1 + np.exp(-output_deltas[0]))
        else:
            output_deltas[:] = np.exp(output_deltas - output_deltas.max())
            output_deltas /= output_deltas.sum()
        for output_index in range(output_count):
            output_deltas[output_index] = learning_rate * (
                output_deltas[output_index] - targets[row, output_index]
            )
        for unit in range(unit_count):
            backpropagated_error = 0.0
            for output_index in range(output_count):
                backpropagated_error += output_deltas[output_index] * output_weights[output_index, unit]
            hidden_deltas[unit] = backpropagated_error * activations[unit] * (1 - activations[unit])
        _apply_momentum_update(output_weights, output_velocity, activations, output_deltas, momentum)
        _apply_momentum_update(hidden_weights, hidden_velocity, inputs[row], hidden_deltas, momentum)
