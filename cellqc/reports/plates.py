"""Plate maps and growth curves, rendered identically for pages and printed reports."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cellqc.cultures.criteria import format_percent, is_known
from cellqc.cultures.growth import forecast_confluence
from cellqc.cultures.wells import build_plate_grid
from cellqc.reports import colors
from cellqc.reports.html import render_page

COLOR_BY_VERDICT, COLOR_BY_GRADE, COLOR_BY_LINE = "Verdict", "Grade", "Line"
FRACTION_COLUMNS = {"Confluence": "confluence", "Differentiated": "differentiated", "Unusual": "unusual"}
# Each verdict's color, and its text inside a well.
_VERDICT_STYLES = {
    "within limit": (colors.BLUE, "OK"),
    "over limit": (colors.VERMILION, "over"),
    "undecided": (colors.REVIEW, "?"),
    "not judged": (colors.UNLABELED, "–"),
}
# The fraction at which the color scale saturates.
_COLOR_SCALE_MAX = {"confluence": 1.0, "differentiated": 0.4, "unusual": 0.2}
_ZERO_COLOR = "#F4F6F8"
_WIDTH, _HEIGHT, _LEFT_MARGIN, _BOTTOM_MARGIN, _TOP_MARGIN = 560, 210, 42, 24, 12


@dataclass(frozen=True)
class WellStyle:
    """The appearance of a well. It includes the value as text, for grayscale printing."""

    text: str
    color: str
    line: str = ""
    tooltip: str = ""

    @property
    def text_color(self) -> str:
        red, green, blue = colors.hex_to_rgb(self.color)
        return "#000000" if 0.299 * red + 0.587 * green + 0.114 * blue > 140 else "#FFFFFF"


def list_color_modes(well_summaries: pd.DataFrame) -> list[str]:
    """Return the color modes available for `well_summaries`, the most informative first."""
    fraction_modes = [
        name for name, column in FRACTION_COLUMNS.items() if well_summaries[column].notna().any()
    ]
    has_verdicts, has_grades = (
        (well_summaries.verdict != "not judged").any(),
        (well_summaries.graded > 0).any(),
    )
    return [
        *fraction_modes[:1],
        *[COLOR_BY_VERDICT] * int(has_verdicts),
        *fraction_modes[1:],
        *[COLOR_BY_GRADE] * int(has_grades),
        COLOR_BY_LINE,
    ]


def render_plate_map(
    well_summaries: pd.DataFrame,
    color_mode: str,
    well_count: int,
    grade_colors: Mapping[str, str],
    selected_well: str = "",
) -> str:
    """Return the HTML of a plate with a legend. `well_summaries` has one row per well."""
    line_colors = colors.assign_class_colors([line for line in well_summaries.line.unique() if line])
    well_styles = {
        row.well: WellStyle(
            *_get_well_text_and_color(row, color_mode, grade_colors, line_colors),
            row.line,
            describe_well(row),
        )
        for row in well_summaries.itertuples()
    }
    if color_mode in FRACTION_COLUMNS:
        column = FRACTION_COLUMNS[color_mode]
        legend = {
            format_percent(fraction): _get_fraction_color(column, fraction)
            for fraction in np.linspace(0, _COLOR_SCALE_MAX[column], 5)
        }
    elif color_mode == COLOR_BY_VERDICT:
        counts = Counter(well_summaries.verdict)
        legend = {
            f"{name} ({counts[name]})": style[0] for name, style in _VERDICT_STYLES.items() if counts[name]
        }
    else:
        legend = {**grade_colors, "waiting for review": colors.REVIEW} if color_mode == COLOR_BY_GRADE else {}
    return render_plate_grid(well_styles, well_count, color_mode, legend, selected_well)


def render_plate_grid(
    well_styles: Mapping[str, WellStyle],
    well_count: int,
    title: str,
    legend: Mapping[str, str],
    selected_well: str = "",
) -> str:
    """Return the HTML of the wells. A ring's color shows the cell line, which large wells also name."""
    line_colors = colors.assign_class_colors(list({style.line for style in well_styles.values()} - {""}))
    return render_page(
        "plate_map.html",
        grid=build_plate_grid(well_count),
        well_styles=well_styles,
        title=title,
        legend=legend,
        line_colors=line_colors,
        selected_well=selected_well,
    )


def _get_well_text_and_color(
    row: Any, color_mode: str, grade_colors: Mapping[str, str], line_colors: Mapping[str, str]
) -> tuple[str, str]:
    if color_mode == COLOR_BY_VERDICT:
        return _VERDICT_STYLES[row.verdict][::-1]
    if color_mode == COLOR_BY_LINE:
        return f"P{row.passage}" if row.passage else "", line_colors.get(row.line, colors.UNLABELED)
    if color_mode == COLOR_BY_GRADE and (row.grade or row.in_review):
        return (row.grade, grade_colors.get(row.grade, colors.GRAY)) if row.grade else ("?", colors.REVIEW)
    if color_mode in FRACTION_COLUMNS and is_known(fraction := getattr(row, FRACTION_COLUMNS[color_mode])):
        return format_percent(fraction), _get_fraction_color(FRACTION_COLUMNS[color_mode], fraction)
    return "–", colors.UNLABELED


def _get_fraction_color(column: str, fraction: float) -> str:
    max_color = colors.BLUE if column == "confluence" else colors.VERMILION
    return _blend_color(max_color, round(min(fraction / _COLOR_SCALE_MAX[column], 1), 2))


@cache
def _blend_color(color: str, weight: float) -> str:
    pairs = zip(colors.hex_to_rgb(_ZERO_COLOR), colors.hex_to_rgb(color), strict=True)
    return "#" + bytes(round(start + weight * (end - start)) for start, end in pairs).hex()


def describe_culture(row: Any) -> str:
    """Return a description such as "H9, passage 31"."""
    return ", ".join(filter(None, (row.line, row.passage and f"passage {row.passage}")))


def describe_well(row: Any) -> str:
    confluence_text = f"{format_percent(row.confluence)} confluent" if is_known(row.confluence) else ""
    return " · ".join(filter(None, (row.well, describe_culture(row), confluence_text, row.finding)))


def format_verdict_counts(verdicts: Iterable[str]) -> str:
    counts = Counter(verdicts)
    return " · ".join(f"{name.capitalize()}: {counts[name]}" for name in _VERDICT_STYLES if counts[name])


class _Series(NamedTuple):
    well: str
    color: str
    is_highlighted: bool
    # Each is (x, y, tooltip).
    points: list[tuple[float, float, str]]


def render_time_series_chart(
    well_summaries: pd.DataFrame,
    column: str = "confluence",
    threshold: float | None = None,
    fit: Any = None,
    selected_well: str = "",
) -> str:
    """Return an SVG with a series for each culture of one vessel, in its cell line's color.

    With the `fit` of a single culture, it includes the 48-hour forecast and its interval.
    """
    rows = well_summaries.dropna(subset=[column]).assign(
        at=lambda table: table.hours if table.hours.notna().all() else table["rank"]
    )
    if rows.empty:
        return ""
    forecast_hours = np.linspace(0, 48, 13) if fit is not None and is_known(fit.level) else np.zeros(0)
    start_time, end_time = rows["at"].min(), rows["at"].max()
    time_span = end_time - start_time + forecast_hours.max(initial=0)
    y_max = (
        1.0 if column == "confluence" else max(0.2, np.ceil(5 * max(rows[column].max(), threshold or 0)) / 5)
    )

    def scale_x(time: Any) -> Any:
        return np.round(
            _LEFT_MARGIN
            + 16
            + (_WIDTH - _LEFT_MARGIN - 56) * ((time - start_time) / time_span if time_span else 0.5),
            1,
        )

    def scale_y(fraction: Any) -> Any:
        return np.round(_TOP_MARGIN + (_HEIGHT - _BOTTOM_MARGIN - _TOP_MARGIN) * (1 - fraction / y_max), 1)

    line_colors = colors.assign_class_colors([line for line in rows.line.unique() if line])
    rows = rows.assign(x=scale_x(rows["at"]), y=scale_y(rows[column]))
    series_by_culture: dict[int, _Series] = {}
    for row in rows.sort_values("at").itertuples():
        style = (
            row.well,
            line_colors.get(row.line, colors.GRAY if line_colors else colors.BLUE),
            selected_well in ("", row.well),
        )
        tooltip = f"{row.well} {row.line}, {row.time}: {format_percent(getattr(row, column))}"
        series_by_culture.setdefault(row.culture, _Series(*style, [])).points.append((row.x, row.y, tooltip))
    ticks = dict(zip(rows.x, rows.time.map(_format_tick_label), strict=True))
    ticks |= {scale_x(end_time + hours): f"+{hours} h" for hours in (24, 48) if len(forecast_hours)}
    median, low, high = (
        forecast_confluence(fit, forecast_hours) if len(forecast_hours) else (forecast_hours,) * 3
    )
    return render_page(
        "course.html",
        size=(_WIDTH, _HEIGHT, _LEFT_MARGIN),
        all_series=sorted(series_by_culture.values(), key=lambda series: series.is_highlighted),
        y_ticks={format_percent(fraction): scale_y(fraction) for fraction in np.linspace(0, y_max, 5)},
        x_ticks=_drop_overlapping_ticks(ticks),
        threshold=None if threshold is None else (scale_y(threshold), format_percent(threshold)),
        forecast=list(zip(scale_x(end_time + forecast_hours), scale_y(median), strict=True))
        if len(forecast_hours)
        else [],
        band=list(
            zip(
                np.r_[scale_x(end_time + forecast_hours), scale_x(end_time + forecast_hours)[::-1]],
                scale_y(np.r_[low, high[::-1]]),
                strict=True,
            )
        )
        if len(forecast_hours)
        else [],
        line_colors=line_colors if len(line_colors) > 1 else {},
        title=column.capitalize(),
    )


@cache
def _format_tick_label(label: str) -> str:
    if not (match := re.match(r"\d{4}-\d\d-\d\d", label)):
        return label
    day = date.fromisoformat(match[0])
    return f"{day.day} {day:%b}{label[10:]}"


def _drop_overlapping_ticks(ticks: Mapping[float, str]) -> dict[float, str]:
    """Return the `ticks` whose labels fit without overlapping."""
    visible_ticks, right_edge = {}, 0.0
    for position, label in sorted(ticks.items()):
        if position - (half_width := 3.2 * len(label) + 3) >= right_edge:
            visible_ticks[position], right_edge = label, position + half_width
    return visible_ticks
