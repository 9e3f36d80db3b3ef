"""Growth curves: a doubling time for each culture, and a confluence forecast with a prediction interval.

Logistic growth is linear in the logit of confluence. A Kalman filter, vectorized over cultures, tracks the
level and slope of that line, both of which follow a random walk.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

# The nominal coverage of the prediction interval, and its half-width in standard deviations.
INTERVAL_COVERAGE, _Z_SCORE = 0.9, 1.645
# Rates are per hour. The prior is a weak one, centered on a doubling time of about 20 hours.
_PRIOR_RATE, _PRIOR_RATE_STD = 0.035, 0.03
# The lower bound on the standard deviation of rates within a cell line.
_MIN_RATE_STD = 0.004
# The observation noise, in logits and in confluence, and the process noise of the level and rate per day.
_LOGIT_NOISE_STD, _CONFLUENCE_NOISE_STD, _LEVEL_DRIFT_STD, _RATE_DRIFT_STD = 0.08, 0.017, 0.08, 0.004
# Growth is not exactly logistic, so this fraction of the forecast increase is added as uncertainty.
_RELATIVE_MODEL_ERROR = 0.15
# Candidate multipliers of the four noise terms, weighted by their likelihood for each cell line.
_NOISE_SCALES = np.array([0.35, 0.5, 0.7, 1, 1.4, 2, 2.8, 4])
_LOG_SCALE_PRIOR_STD = 0.4
# A rate is estimated once scans span this many hours, and a line prior once this many other cultures have a
# rate.
_MIN_SPAN_HOURS, _MIN_OTHER_CULTURES = 3.0, 1
# A drop below this ratio of the previous confluence, and by more than this amount, is a passage or loss, not
# noise.
_MAX_DROP_RATIO, _MIN_DROP = 0.6, 0.1
# Below this confluence a well counts as empty.
MIN_CONFLUENCE = 0.01
# Below this rate (a doubling time of 200 hours) a culture counts as not growing.
MIN_GROWTH_RATE = math.log(2) / 200


def fit_growth(time_series: pd.DataFrame) -> pd.DataFrame:
    """Fit rows of "culture", "line", "hours" and "confluence", and return one row per culture.

    A row holds the filter state at the last scan, for `forecast_confluence` and
    `estimate_hours_to_confluence`, and these columns, which are NaN if they cannot be estimated:

    - "own_rate", "doubling_hours": estimated from the culture's own scans.
    - "fastest_rate": the upper bound on that rate.
    - "line_doubling_hours": estimated from the line's other cultures.
    - "borrowed": whether the forecast relies only on the line's other cultures.
    - "fell_from": the previous confluence, if it dropped at the last scan.
    """
    observations = _select_since_last_drop(
        time_series.dropna(subset=["hours", "confluence"]).sort_values(["culture", "hours"])
    )
    by_culture = observations.groupby("culture")
    fits = by_culture.agg(line=("line", "last"), last=("hours", "last"), first=("hours", "first"))
    fits["fell_from"] = by_culture.fell_from.first().where(by_culture.size() == 1)
    has_cells = by_culture.confluence.max() >= MIN_CONFLUENCE
    has_own_rate = (fits["last"] - fits["first"] >= _MIN_SPAN_HOURS) & has_cells
    steps = _build_filter_steps(
        by_culture.ngroup().to_numpy(), by_culture.cumcount().to_numpy(), observations
    )
    prior = np.full(len(fits), _PRIOR_RATE), np.full(len(fits), _PRIOR_RATE_STD**2)
    noise_scale = _estimate_noise_scale(steps, fits.line, prior)
    own_fits = pd.DataFrame(_run_kalman_filter(steps, *prior, noise_scale), fits.index)
    prior_rate, prior_variance, other_culture_counts = _estimate_line_prior(own_fits, has_own_rate, fits.line)
    state = pd.DataFrame(_run_kalman_filter(steps, prior_rate, prior_variance, noise_scale), fits.index).drop(
        columns="negative_log_likelihood"
    )
    is_usable = (has_own_rate | (other_culture_counts >= _MIN_OTHER_CULTURES)) & has_cells
    return state.where(is_usable).assign(
        scale=noise_scale,
        hours=fits["last"],
        fell_from=fits.fell_from,
        borrowed=is_usable & ~has_own_rate,
        doubling_hours=(math.log(2) / own_fits.rate).where(has_own_rate & (own_fits.rate > MIN_GROWTH_RATE)),
        own_rate=own_fits.rate.where(has_own_rate),
        fastest_rate=(own_fits.rate + _Z_SCORE * np.sqrt(own_fits.rate_variance)).where(has_own_rate),
        line_doubling_hours=(math.log(2) / pd.Series(prior_rate, fits.index)).where(
            (other_culture_counts >= 3) & (prior_rate > MIN_GROWTH_RATE)
        ),
    )


def forecast_confluence(fit: Any, hours: Any) -> tuple[Any, Any, Any]:
    """Return the forecast confluence `hours` after the last scan, and its lower and upper bounds.

    `fit` is the result of `fit_growth`, or one row of it.
    """
    level = fit.level + fit.rate * hours
    variance = _propagate_covariance(fit.level_variance, fit.covariance, fit.rate_variance, hours, fit.scale)[
        0
    ]
    logit_half_width = _Z_SCORE * np.sqrt(
        variance + (fit.scale * _LOGIT_NOISE_STD) ** 2 + (_RELATIVE_MODEL_ERROR * fit.rate * hours) ** 2
    )
    estimate, noise_half_width = _to_confluence(level), _Z_SCORE * fit.scale * _CONFLUENCE_NOISE_STD
    lower_margin, upper_margin = (
        np.hypot(estimate - _to_confluence(level - logit_half_width), noise_half_width),
        np.hypot(_to_confluence(level + logit_half_width) - estimate, noise_half_width),
    )
    return estimate, np.maximum(estimate - lower_margin, 0), np.minimum(estimate + upper_margin, 1)


def estimate_hours_to_confluence(fit: Any, confluence: float) -> float:
    """Return the hours from the last scan until `confluence`, or infinity without growth or a fit."""
    if not fit.rate > MIN_GROWTH_RATE:
        return math.inf
    return max(0.0, (math.log(confluence / (1 - confluence)) - fit.level) / fit.rate)


def _to_confluence(level: Any) -> Any:
    return 0.5 + 0.5 * np.tanh(level / 2)


def _select_since_last_drop(observations: pd.DataFrame) -> pd.DataFrame:
    previous_confluence = observations.groupby("culture").confluence.shift()
    is_drop = (observations.confluence < _MAX_DROP_RATIO * previous_confluence) & (
        previous_confluence - observations.confluence > _MIN_DROP
    )
    drop_counts = is_drop.groupby(observations.culture).cumsum()
    return observations.assign(fell_from=previous_confluence.where(is_drop))[
        drop_counts == drop_counts.groupby(observations.culture).transform("max")
    ]


# One entry per scan index: the culture indices, the hours since their previous scans, and their confluence.
_FilterSteps = list[tuple[np.ndarray, np.ndarray, np.ndarray]]


def _build_filter_steps(
    culture_indices: np.ndarray, scan_indices: np.ndarray, observations: pd.DataFrame
) -> _FilterSteps:
    hours, confluence = (
        observations.hours.to_numpy(float),
        observations.confluence.to_numpy(float).clip(0.005, 0.995),
    )
    elapsed_hours = np.where(scan_indices > 0, np.diff(hours, prepend=0), 0)
    rows_by_step = np.split(
        np.argsort(scan_indices, kind="stable"), np.cumsum(np.bincount(scan_indices))[:-1]
    )
    return [
        (culture_indices[step_rows], elapsed_hours[step_rows], confluence[step_rows])
        for step_rows in rows_by_step
    ]


def _propagate_covariance(
    level_variance: Any, covariance: Any, rate_variance: Any, hours: Any, noise_scale: Any
) -> tuple[Any, Any, Any]:
    """Return the level variance, covariance and rate variance after `hours` without an observation."""
    level_noise, rate_noise = (
        (noise_scale * _LEVEL_DRIFT_STD) ** 2 * hours / 24,
        (noise_scale * _RATE_DRIFT_STD) ** 2 * hours / 24,
    )
    return (
        level_variance
        + 2 * hours * covariance
        + hours**2 * rate_variance
        + level_noise
        + rate_noise * hours**2 / 3,
        covariance + hours * rate_variance + rate_noise * hours / 2,
        rate_variance + rate_noise,
    )


def _run_kalman_filter(
    steps: _FilterSteps, rate: np.ndarray, prior_variance: np.ndarray, noise_scale: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each culture's final state, and the negative log-likelihood of its scans after the first."""
    rate, rate_variance = rate.copy(), prior_variance.copy()
    level, level_variance, covariance, negative_log_likelihood = np.zeros((4, len(rate)))
    for step, (cultures, elapsed_hours, confluence) in enumerate(steps):
        observed_logit = np.log(confluence / (1 - confluence))
        predicted_logit = level[cultures] + rate[cultures] * elapsed_hours if step else observed_logit
        # Evaluate the noise midway between observation and prediction, so that high observations are not
        # underweighted.
        midpoint = (confluence + _to_confluence(predicted_logit)) / 2
        noise_variance = noise_scale[cultures] ** 2 * (
            _LOGIT_NOISE_STD**2 + (_CONFLUENCE_NOISE_STD / (midpoint * (1 - midpoint))) ** 2
        )
        if not step:
            level[cultures], level_variance[cultures] = observed_logit, noise_variance
            continue
        predicted_variance, predicted_covariance, predicted_rate_variance = _propagate_covariance(
            level_variance[cultures],
            covariance[cultures],
            rate_variance[cultures],
            elapsed_hours,
            noise_scale[cultures],
        )
        innovation, innovation_variance = (
            observed_logit - predicted_logit,
            predicted_variance + noise_variance,
        )
        level[cultures], rate[cultures] = (
            predicted_logit + predicted_variance / innovation_variance * innovation,
            rate[cultures] + predicted_covariance / innovation_variance * innovation,
        )
        level_variance[cultures], covariance[cultures] = (
            predicted_variance * noise_variance / innovation_variance,
            predicted_covariance * noise_variance / innovation_variance,
        )
        rate_variance[cultures] = predicted_rate_variance - predicted_covariance**2 / innovation_variance
        # Cap the squared error, so that one contaminated well does not widen the intervals of its whole line.
        negative_log_likelihood[cultures] += (
            np.minimum(innovation**2 / innovation_variance, 16) + np.log(innovation_variance)
        ) / 2
    state = {"level": level, "rate": rate, "level_variance": level_variance, "covariance": covariance}
    return state | {"rate_variance": rate_variance, "negative_log_likelihood": negative_log_likelihood}


def _estimate_noise_scale(
    steps: _FilterSteps, lines: pd.Series, prior: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """Return for each culture the posterior mean of `_NOISE_SCALES`, given all scans of its line."""
    culture_losses = [
        _run_kalman_filter(steps, *prior, np.full(len(lines), scale))["negative_log_likelihood"]
        for scale in _NOISE_SCALES
    ]
    line_losses = (
        pd.DataFrame(np.transpose(culture_losses)).groupby(lines.to_numpy()).transform("sum").to_numpy()
    )
    line_losses = line_losses + (np.log(_NOISE_SCALES) / _LOG_SCALE_PRIOR_STD) ** 2 / 2
    weights = np.exp(line_losses.min(axis=1, keepdims=True) - line_losses)
    return weights @ _NOISE_SCALES / weights.sum(axis=1)


def _estimate_line_prior(
    own_fits: pd.DataFrame, has_own_rate: pd.Series, lines: pd.Series
) -> tuple[np.ndarray, np.ndarray, pd.Series]:
    """Return the mean and variance of the rates of each culture's line, excluding it, and their count."""
    terms = pd.DataFrame(
        {
            "count": has_own_rate,
            "rate": own_fits.rate * has_own_rate,
            "square": own_fits.rate**2 * has_own_rate,
        }
    ).astype(float)
    other_sums = terms.groupby(lines).transform("sum") - terms
    count = other_sums["count"].round()
    mean = (other_sums.rate / count).where(count > 0, _PRIOR_RATE)
    sum_of_squares = (other_sums.square - count * mean**2).clip(lower=0)
    # The sample variance of few cultures is unreliable, so it is shrunk toward the prior variance.
    variance = (
        (sum_of_squares + _PRIOR_RATE_STD**2 / (1 + count))
        / count.clip(lower=1)
        * (1 + 1 / count).where(count > 0, 1)
    )
    return mean.to_numpy(), variance.clip(lower=_MIN_RATE_STD**2).to_numpy(), count
