"""Plots that compare cell lines, passages or operators."""

from collections.abc import Mapping

import pandas as pd
import plotly.graph_objects as go

from cellqc.reports import colors
from cellqc.reports.charts import apply_figure_style, escape_plotly_text

# Above this culture count, only outliers are drawn as points.
_MAX_POINTS = 500


def plot_group_comparison(
    cultures: pd.DataFrame, summary: pd.DataFrame, group_column: str, grade_colors: Mapping[str, str]
) -> list[go.Figure]:
    """Plot the doubling time, the differentiated fraction and the grades, where `cultures` have them."""
    plots, grouped_cultures = [], cultures[cultures[group_column] != ""]
    for column, title, color, tick_format in (
        ("doubling_hours", "Doubling time (hours)", colors.BLUE, ".0f"),
        ("differentiated", "Differentiated", colors.VERMILION, ".0%"),
    ):
        if len(measured_cultures := grouped_cultures.dropna(subset=[column])):
            box_points = "all" if len(measured_cultures) <= _MAX_POINTS else "outliers"
            box = go.Box(
                x=measured_cultures[group_column].map(escape_plotly_text),
                y=measured_cultures[column],
                boxpoints=box_points,
                pointpos=0,
                marker_color=color,
            )
            box.update(
                text=(measured_cultures.plate + " " + measured_cultures.well).map(escape_plotly_text),
                hoverinfo="text+y",
            )
            plots.append(go.Figure(box).update_yaxes(title=title, tickformat=tick_format, rangemode="tozero"))
    group_names = [escape_plotly_text(name) for name in summary.index]
    bars = [
        go.Bar(
            x=group_names,
            y=summary[column],
            name=escape_plotly_text(grade),
            marker_color=color,
            hovertemplate="%{y:.0%}",
        )
        for grade, color in grade_colors.items()
        if (column := f"share_{grade}") in summary
    ]
    if bars:
        grade_figure = go.Figure(bars).update_layout(barmode="stack", legend={"orientation": "h", "y": 1.15})
        plots.append(grade_figure.update_yaxes(title="Grades", tickformat=".0%"))
    return [
        apply_figure_style(
            figure.update_xaxes(type="category", categoryorder="array", categoryarray=group_names)
        )
        for figure in plots
    ]
