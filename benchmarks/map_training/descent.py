"""Fit a perceptron to partially labeled targets, which scikit-learn's MLP does not support."""

from itertools import pairwise

import numpy as np
from scipy.special import expit

from cellqc.segmentation.semantic.perceptron import Perceptron


def fit_perceptron(
    sample_batch, layer_widths, step_count, *, learning_rate, weight_decay, dropout=0.0, seed=0
):
    """Minimize each output's cross-entropy with AdamW. `sample_batch(rng)` returns inputs, targets and
    weights.
    """
    rng = np.random.default_rng(seed)
    sample_inputs = np.concatenate([sample_batch(rng)[0] for _ in range(20)])
    mean, std = sample_inputs.mean(axis=0), sample_inputs.std(axis=0) + 1e-3
    layers = [
        [
            rng.normal(0, input_size**-0.5, (input_size, output_size)).astype(np.float32),
            np.zeros(output_size, np.float32),
        ]
        for input_size, output_size in pairwise([sample_inputs.shape[1], *layer_widths])
    ]
    parameters = [array for layer in layers for array in layer]
    first_moments, second_moments = ([np.zeros_like(array) for array in parameters] for _ in range(2))
    dropout_scales = (rng.random((4 * len(sample_inputs) // 20, sample_inputs.shape[1])) >= dropout) / (
        (1 - dropout) * std
    )
    dropout_scales = dropout_scales.astype(np.float32)
    for step in range(1, step_count + 1):
        inputs, targets, weights = sample_batch(rng)
        inputs -= mean
        inputs *= dropout_scales[rng.integers(len(dropout_scales) - len(inputs)) :][: len(inputs)]
        step_size = learning_rate * min(step / 50, 1 - step / (step_count + 1))
        gradients = _compute_gradients(layers, inputs, targets, weights)
        for parameter, gradient, first_moment, second_moment in zip(
            parameters, gradients, first_moments, second_moments, strict=True
        ):
            first_moment += 0.1 * (gradient - first_moment)
            second_moment += 0.01 * (gradient**2 - second_moment)
            parameter -= step_size * (
                first_moment / (np.sqrt(second_moment / (1 - 0.99**step)) + 1e-8) + weight_decay * parameter
            )
    # The scaling of the inputs is folded into the first layer, after the rounding that storage applies.
    weights = (layers[0][0] / std[:, None]).astype(np.float16).astype(np.float32)
    layers[0] = [weights, layers[0][1] - mean @ weights]
    return Perceptron.from_bytes(Perceptron(tuple(map(tuple, layers))).to_bytes())


def _compute_gradients(layers, inputs, targets, weights):
    activations = [inputs]
    for matrix, bias in layers[:-1]:
        activations.append(np.maximum(activations[-1] @ matrix + bias, 0))
    error = (expit(activations[-1] @ layers[-1][0] + layers[-1][1]) - targets) * weights / len(inputs)
    gradients = []
    for (matrix, _), layer_inputs in zip(layers[::-1], activations[::-1], strict=True):
        gradients = [layer_inputs.T @ error, error.sum(axis=0), *gradients]
        if layer_inputs is not inputs:
            error = (error @ matrix.T) * (layer_inputs > 0)
    return gradients
