"""Plots of how well single measurements separate grades."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from cellqc.reports.charts import apply_figure_style, escape_plotly_text
from cellqc.reports.colors import BLUE, GRAY, ORANGE, assign_class_colors


def format_measurement_title(measurement: str) -> str:
    return measurement.replace("_", " ").capitalize()


def plot_measurement_ranking(rows: Sequence[Mapping[str, Any]], grade: str) -> go.Figure:
    """Plot each measurement's AUC with its interval, in the order of `rows`."""
    figure = go.Figure()
    for is_higher, direction, color, symbol in [
        (True, "Higher", BLUE, "triangle-up"),
        (False, "Lower", ORANGE, "triangle-down"),
    ]:
        direction_rows = [row for row in rows if row["higher"] == is_higher]
        figure.add_scatter(
            x=[row["auc"] for row in direction_rows],
            y=[format_measurement_title(row["measurement"]) for row in direction_rows],
            error_x={
                "array": [row["interval"][1] - row["auc"] for row in direction_rows],
                "arrayminus": [row["auc"] - row["interval"][0] for row in direction_rows],
            },
            customdata=[row["fisher"] for row in direction_rows],
            hovertemplate="%{y}: AUC %{x:.2f}, Fisher score %{customdata:.2f}<extra></extra>",
            mode="markers",
            marker={"color": color, "symbol": symbol, "size": 11},
            name=f"{direction} in {escape_plotly_text(grade)}",
        )
    figure.add_vline(0.5, line_dash="dot", line_color=GRAY)
    figure.update_yaxes(
        categoryarray=[format_measurement_title(row["measurement"]) for row in reversed(rows)], dtick=1
    )
    figure.update_xaxes(title="Area under the ROC curve, with its 95% interval")
    return apply_figure_style(figure, 20 * len(rows) + 110).update_layout(
        legend={"orientation": "h", "y": 1.06}
    )


def plot_distribution_by_grade(values: Sequence[float], labels: Sequence[str], measurement: str) -> go.Figure:
    figure = go.Figure()
    for grade, color in assign_class_colors(list(dict.fromkeys(labels))).items():
        grade_values = [value for value, label in zip(values, labels, strict=True) if label == grade]
        figure.add_box(
            y=grade_values,
            name=escape_plotly_text(grade),
            marker_color=color,
            boxpoints="all",
            pointpos=0,
            showlegend=False,
        )
    return apply_figure_style(
        figure.update_yaxes(title=format_measurement_title(measurement)).update_xaxes(type="category"), 250
    )


def plot_measurement_roc(
    values: Sequence[float], labels: Sequence[str], grade: str, is_higher: bool
) -> go.Figure:
    scores, is_positive = np.array(values) * (1 if is_higher else -1), np.array(labels) == grade
    thresholds = np.append(np.unique(scores), np.inf)
    false_positive_rates, true_positive_rates = (
        1 - np.searchsorted(np.sort(scores[mask]), thresholds) / mask.sum()
        for mask in (~is_positive, is_positive)
    )
    figure = go.Figure(
        go.Scatter(x=false_positive_rates, y=true_positive_rates, mode="lines", line_color=BLUE)
    )
    figure.add_shape(type="line", x0=0, y0=0, x1=1, y1=1, line={"dash": "dot", "color": GRAY, "width": 1})
    figure.update_xaxes(title="Others taken for it", tickformat=".0%")
    return apply_figure_style(
        figure.update_yaxes(title=f"{escape_plotly_text(grade)} found", tickformat=".0%"), 250
    )
