"""Synthetic confluence time series, for testing and scoring forecasts."""

import numpy as np
import pandas as pd


def generate_growth_series(
    seed,
    scan_count,
    *,
    growth_model="logistic",
    noise_std=0.02,
    interval_hours=24,
    line_count=8,
    wells_per_line=12,
):
    """Return rows for `fit_growth`, the confluence 24 hours after the last scan, and the doubling times."""
    rng = np.random.default_rng(seed)
    hours = np.append(np.arange(scan_count) * interval_hours, (scan_count - 1) * interval_hours + 24)
    doubling_hours = rng.uniform(14, 40, (line_count, 1)) * rng.lognormal(
        0, 0.15, (line_count, wells_per_line)
    )
    rate, initial_confluence = (
        np.log(2) / doubling_hours.reshape(-1, 1),
        rng.uniform(0.04, 0.25, (line_count * wells_per_line, 1)),
    )
    max_confluence = rng.uniform(0.88, 1, initial_confluence.shape)
    curves = {
        "logistic": max_confluence / (1 + (max_confluence / initial_confluence - 1) * np.exp(-rate * hours)),
        "gompertz": max_confluence * (initial_confluence / max_confluence) ** np.exp(-0.5 * rate * hours),
        "exponential": np.minimum(initial_confluence * np.exp(0.7 * rate * hours), max_confluence),
    }
    observed = (curves[growth_model] + rng.normal(0, noise_std, curves[growth_model].shape)).clip(0, 1)
    culture = np.repeat(np.arange(len(observed)), scan_count)
    columns = {
        "culture": culture,
        "line": culture // wells_per_line,
        "hours": np.tile(hours[:-1], len(observed)),
    }
    return (
        pd.DataFrame(columns | {"confluence": observed[:, :-1].ravel()}),
        observed[:, -1],
        doubling_hours.ravel(),
    )
