"""The vector-based convolutional network (V-CNN) of Kavitha et al. (2017).

z-score → dense 784 → a 28×28 image → twice (32 filters of 3×3, ReLU, 2×2 max-pooling) → dense 128 → softmax
"""

from collections.abc import Callable

import autograd.numpy as anp
import numpy as np
from autograd import grad
from autograd.extend import defvjp, primitive
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import validate_data

IMAGE_SIDE, FILTER_COUNT, HIDDEN_UNIT_COUNT = 28, 32, 128
CHUNK_ROWS = 256

# Each layer's matrix, then its biases.
Weights = list[np.ndarray]


def initialize_weights(feature_count: int, class_count: int, rng: np.random.Generator) -> Weights:
    """Draw Glorot uniform weights. A filter's fan-out includes its nine positions."""
    layers = [(feature_count, IMAGE_SIDE**2, 1), (9, FILTER_COUNT, 9), (9 * FILTER_COUNT, FILTER_COUNT, 9)]
    weights = []
    for input_count, output_count, kernel_area in [
        *layers,
        (25 * FILTER_COUNT, HIDDEN_UNIT_COUNT, 1),
        (HIDDEN_UNIT_COUNT, class_count, 1),
    ]:
        limit = np.sqrt(6 / (input_count + kernel_area * output_count))
        weights += [rng.uniform(-limit, limit, (input_count, output_count)), np.zeros(output_count)]
    return weights


@primitive
def _extract_patches(images: np.ndarray) -> np.ndarray:
    """Return one row per 3×3 patch, so that a convolution is a single matrix product."""
    windows = sliding_window_view(images, (3, 3), axis=(1, 2)).transpose(0, 1, 2, 4, 5, 3)
    return windows.reshape(-1, 9 * images.shape[3])


def _make_patches_vjp(_: np.ndarray, images: np.ndarray) -> Callable:
    # autograd would scatter element by element, which is several times slower.
    image_count, side, _side, channel_count = images.shape

    def compute_vjp(gradient: np.ndarray) -> np.ndarray:
        patch_gradients, input_gradient = (
            gradient.reshape(image_count, side - 2, side - 2, 3, 3, channel_count),
            np.zeros_like(images),
        )
        for row, column in np.ndindex(3, 3):
            input_gradient[:, row : row + side - 2, column : column + side - 2] += patch_gradients[
                :, :, :, row, column
            ]
        return input_gradient

    return compute_vjp


def _split_pooling_cells(images: np.ndarray) -> list[np.ndarray]:
    even_side = images.shape[1] // 2 * 2
    return [images[:, row:even_side:2, column:even_side:2] for row, column in np.ndindex(2, 2)]


@primitive
def _apply_max_pooling(images: np.ndarray) -> np.ndarray:
    return np.maximum.reduce(_split_pooling_cells(images))


def _make_pooling_vjp(pooled: np.ndarray, images: np.ndarray) -> Callable:
    def compute_vjp(gradient: np.ndarray) -> np.ndarray:
        input_gradient = np.zeros_like(images)
        for gradient_view, image_view in zip(
            _split_pooling_cells(input_gradient), _split_pooling_cells(images), strict=True
        ):
            np.multiply(gradient, image_view == pooled, out=gradient_view)
        return input_gradient

    return compute_vjp


defvjp(_extract_patches, _make_patches_vjp)
defvjp(_apply_max_pooling, _make_pooling_vjp)


def _apply_relu(values: np.ndarray) -> np.ndarray:
    return values * (values > 0)


def compute_logits(weights: Weights, inputs: np.ndarray) -> np.ndarray:
    images = anp.reshape(inputs @ weights[0] + weights[1], (-1, IMAGE_SIDE, IMAGE_SIDE, 1))
    for filters, biases in (weights[2:4], weights[4:6]):
        side = images.shape[1] - 2
        # Pooling commutes with the bias and ReLU, and leaves them a quarter of the work.
        images = _apply_relu(
            _apply_max_pooling(
                anp.reshape(_extract_patches(images) @ filters, (-1, side, side, FILTER_COUNT))
            )
            + biases
        )
    return (
        _apply_relu(anp.reshape(images, (len(inputs), -1)) @ weights[6] + weights[7]) @ weights[8]
        + weights[9]
    )


def compute_cross_entropy(weights: Weights, inputs: np.ndarray, one_hot: np.ndarray) -> float:
    scores = compute_logits(weights, inputs)
    scores = scores - anp.max(scores, axis=1, keepdims=True)
    return anp.sum(one_hot * (anp.log(anp.sum(anp.exp(scores), axis=1, keepdims=True)) - scores)) / len(
        inputs
    )


class VectorCNN(ClassifierMixin, BaseEstimator):
    def __init__(self, epochs: int = 20, batch: int = 10, rate: float = 0.001, random_state: int = 0) -> None:
        self.epochs = epochs
        self.batch = batch
        self.rate = rate
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> "VectorCNN":
        X, y = validate_data(self, X, y)
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        self.scaler_ = StandardScaler().fit(X)
        inputs = self.scaler_.transform(X).astype(np.float32)
        one_hot = np.eye(len(self.classes_), dtype=np.float32)[class_indices]
        rng = np.random.default_rng(self.random_state)
        weights = [
            weight.astype(np.float32) for weight in initialize_weights(X.shape[1], len(self.classes_), rng)
        ]
        first_moments, second_moments = ([np.zeros_like(weight) for weight in weights] for _ in range(2))
        permutations = (rng.permutation(len(inputs)) for _ in range(self.epochs))
        batches = (
            permutation[start : start + self.batch]
            for permutation in permutations
            for start in range(0, len(inputs), self.batch)
        )
        for step, batch in enumerate(batches, 1):
            # Adam, in place and in single precision.
            step_size = self.rate * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
            gradients = grad(compute_cross_entropy)(weights, inputs[batch], one_hot[batch])
            for weight, gradient, first_moment, second_moment in zip(
                weights, gradients, first_moments, second_moments, strict=True
            ):
                # The offset keeps the moments of inactive units out of the subnormal range, where CPUs are
                # slow.
                gradient = gradient + np.float32(1e-15)
                first_moment += 0.1 * (gradient - first_moment)
                second_moment += 0.001 * (gradient * gradient - second_moment)
                weight -= step_size * first_moment / (np.sqrt(second_moment) + 1e-8)
        self.weights_ = weights
        return self

    def get_fitted_state(self) -> dict[str, np.ndarray]:
        return {f"weights_{index}": weight for index, weight in enumerate(self.weights_)}

    def restore(self, X: np.ndarray, y: np.ndarray, state: dict[str, np.ndarray]) -> "VectorCNN":
        """Restore the fit from the training data and the `state` from `get_fitted_state`."""
        self.classes_, self.scaler_ = np.unique(y), StandardScaler().fit(validate_data(self, X))
        self.weights_ = [state[f"weights_{index}"] for index in range(len(state))]
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        scores = self._compute_logits(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return softmax(self._compute_logits(X), axis=1)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self._compute_logits(X).argmax(axis=1)]

    def _compute_logits(self, X: np.ndarray) -> np.ndarray:
        inputs = self.scaler_.transform(validate_data(self, X, reset=False)).astype(float)
        starts = range(0, len(inputs), CHUNK_ROWS)
        scores = np.concatenate(
            [compute_logits(self.weights_, inputs[start : start + CHUNK_ROWS]) for start in starts]
        )
        return scores - scores.mean(axis=1, keepdims=True)
