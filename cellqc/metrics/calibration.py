"""Temperature scaling: convert scores to probabilities with one parameter fitted on out-of-fold scores."""

import numpy as np
from scipy.special import log_softmax, softmax


def fit_inverse_temperature(scores: np.ndarray, y_true: np.ndarray) -> float:
    return fit_temperature_scaling(scores, y_true)[0]


def fit_temperature_scaling(scores: np.ndarray, y_true: np.ndarray) -> tuple[float, float]:
    """Return the inverse temperature that minimizes the log loss of `scores`, and that loss.

    Targets are smoothed by the rule of succession, so that a few error-free samples never yield
    probability 1.
    """
    from scipy.optimize import minimize_scalar

    sample_count, class_count = scores.shape
    smoothing = 1 / (sample_count + 2)
    targets = np.where(
        y_true[:, None] == np.arange(class_count), 1 - smoothing, smoothing / max(class_count - 1, 1)
    )
    score_scale = float(np.ptp(scores, axis=1).mean()) or 1.0

    def compute_log_loss(log_factor: float) -> float:
        return -np.sum(targets * log_softmax(scores * np.exp(log_factor) / score_scale, axis=1))

    optimum = minimize_scalar(compute_log_loss, bounds=(-6, 6), method="bounded", options={"xatol": 1e-3})
    return float(np.exp(optimum.x) / score_scale), float(optimum.fun)


def compute_relative_standard_error(scores: np.ndarray, inverse_temperature: float) -> float:
    """Return the standard error of an `inverse_temperature` fitted on `scores`, as a fraction of it."""
    probabilities, logits = compute_probabilities(scores, inverse_temperature), scores * inverse_temperature
    deviations = logits - np.sum(probabilities * logits, axis=1, keepdims=True)
    return float(1 / np.sqrt(max(np.sum(probabilities * deviations**2), 1e-12)))


def compute_probabilities(scores: np.ndarray, inverse_temperature: float) -> np.ndarray:
    return softmax(scores.astype(np.float64) * inverse_temperature, axis=1)
