import math

import numpy as np
import pandas as pd
import pytest

from cellqc.cultures.growth import (
    INTERVAL_COVERAGE,
    estimate_hours_to_confluence,
    fit_growth,
    forecast_confluence,
)
from tests.growth_series import generate_growth_series


def compute_logistic(hours, doubling_hours=20, initial_confluence=0.1):
    return 1 / (1 + (1 / initial_confluence - 1) * 2 ** (-np.asarray(hours) / doubling_hours))


def make_time_series(hours, confluence, culture=0, line="H9"):
    return pd.DataFrame({"culture": culture, "line": line, "hours": hours, "confluence": confluence})


@pytest.mark.parametrize("doubling_hours", [12, 20, 40])
def test_fit_growth_recovers_exact_logistic_curve(doubling_hours):
    hours = np.arange(0, 49, 6)
    (fit,) = fit_growth(make_time_series(hours, compute_logistic(hours, doubling_hours))).itertuples()
    assert fit.doubling_hours == pytest.approx(doubling_hours, rel=0.03)
    assert forecast_confluence(fit, 24)[0] == pytest.approx(compute_logistic(72, doubling_hours), abs=0.01)
    assert 48 + estimate_hours_to_confluence(fit, 0.75) == pytest.approx(
        doubling_hours * math.log2(27), rel=0.03
    )


@pytest.mark.parametrize("growth_model", ["logistic", "gompertz"])
@pytest.mark.parametrize("scan_count", [2, 3, 5])
def test_forecast_confluence_interval_has_nominal_coverage(growth_model, scan_count):
    time_series, next_day_confluence, _ = generate_growth_series(
        11, scan_count, growth_model=growth_model, line_count=30
    )
    estimate, lower, upper = forecast_confluence(fit_growth(time_series), 24)
    assert (
        INTERVAL_COVERAGE - 0.03
        < ((lower <= next_day_confluence) & (next_day_confluence <= upper)).mean()
        < 0.995
    )
    assert abs(estimate - next_day_confluence).mean() < 0.055


def test_fit_growth_uses_only_same_line_as_prior_for_single_scan():
    hours = [0, 24, 48]
    history = [make_time_series(hours, compute_logistic(hours, 14), culture) for culture in range(4)]
    fits = fit_growth(
        pd.concat([*history, make_time_series([0], [0.2], 8), make_time_series([0], [0.2], 9, "H1")])
    )
    assert forecast_confluence(fits, 24)[0][8] == pytest.approx(compute_logistic(24, 14, 0.2), abs=0.02)
    assert fits.borrowed[8] and np.isnan(fits.doubling_hours[8]) and np.isnan(fits.level[9])


def test_fit_growth_restarts_after_confluence_drop():
    dropped = fit_growth(make_time_series([0, 24, 48], [0.5, 0.8, 0.1])).iloc[0]
    regrown = fit_growth(make_time_series([0, 24, 48, 72], [0.5, 0.8, *compute_logistic([0, 24])])).iloc[0]
    assert dropped.fell_from == 0.8 and np.isnan(regrown.fell_from)
    assert regrown.doubling_hours == pytest.approx(20, rel=0.05)


@pytest.mark.parametrize(
    ("hours", "confluence"), [([0, 0.01], [0.2, 0.5]), ([0, 24], [0, 0]), ([None, None], [0.2, 0.5])]
)
def test_fit_growth_returns_nan_without_hours_or_cells(hours, confluence):
    assert fit_growth(make_time_series(hours, confluence)).level.isna().all()
