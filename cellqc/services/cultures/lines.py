"""Growth, differentiation and grades by line, passage and operator."""

import math

import pandas as pd

from cellqc.cultures.growth import MIN_GROWTH_RATE
from cellqc.cultures.well_summaries import CLASS_FRACTION_PREFIX
from cellqc.io.discovery import get_natural_sort_key
from cellqc.metadata.table_matching import unify_spellings
from cellqc.services.cultures.today import fit_growth_curves
from cellqc.services.cultures.well_summaries import get_well_summaries
from cellqc.services.projects.templates import is_culture_project
from cellqc.storage.project import Project

NOT_GIVEN = "not given"


def get_latest_culture_summaries(project: Project) -> pd.DataFrame:
    """Return each culture's latest well summary, with its doubling time."""
    rows = get_well_summaries(project, last_only=True)
    rows = rows.join(fit_growth_curves(project)[["own_rate", "doubling_hours"]], on="culture")
    if not is_culture_project(project):
        rows[["own_rate", "doubling_hours"]] = math.nan
    return rows.assign(**{key: unify_spellings(rows[key].tolist()) for key in ("line", "operator")})


def summarize_cultures_by(cultures: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return a row per value of `column` (line, passage or operator), weighting all cultures equally."""
    is_over_limit = (cultures.verdict == "over limit").astype(float).where(cultures.verdict != "not judged")
    groups = cultures.assign(over_limit=is_over_limit).groupby(cultures[column].replace("", NOT_GIVEN))
    averaged_columns = [
        "differentiated",
        "over_limit",
        *(name for name in cultures if name.startswith(CLASS_FRACTION_PREFIX)),
    ]
    # Take the median of the rates, so that a culture that has stopped growing still counts.
    median_rate = groups.own_rate.median()
    doubling_hours = (math.log(2) / median_rate.where(median_rate > MIN_GROWTH_RATE)).round()
    summary = pd.DataFrame({"cultures": groups.size(), "doubling_time": doubling_hours}).join(
        groups[averaged_columns].mean()
    )
    return summary.loc[sorted(summary.index, key=get_natural_sort_key)]
