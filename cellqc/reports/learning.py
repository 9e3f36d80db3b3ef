"""Plots for active and semi-supervised learning."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from cellqc.core.types import Label
from cellqc.reports import colors
from cellqc.reports.charts import apply_figure_style, escape_plotly_text

_LINE_COLORS = colors.BLUE, colors.SKY, colors.GREEN, colors.BLACK, colors.ORANGE, colors.PURPLE
_LINE_SYMBOLS = "circle", "square", "diamond", "x", "triangle-up", "triangle-down"
_MARKERS_BY_ORIGIN: dict[str, dict[str, Any]] = {
    "machine": {"symbol": "circle-open", "size": 6},
    "accepted": {"symbol": "diamond", "size": 7},
    "person": {"symbol": "circle", "size": 10},
}
# Above this point count, WebGL is needed for responsive rendering.
_MAX_SVG_POINTS = 3000


def plot_accuracy_trend(points: Sequence[Mapping[str, float]]) -> go.Figure:
    """Plot accuracy on the check sample against the label count. The band is the better line's 95%
    interval.
    """
    label_counts, low, high = ([point[key] for point in points] for key in ("labels", "low", "high"))
    figure = go.Figure()
    figure.add_scatter(
        x=label_counts + label_counts[::-1],
        y=high + low[::-1],
        fill="toself",
        mode="none",
        fillcolor="rgba(0,114,178,0.1)",
        hoverinfo="skip",
        showlegend=False,
    )
    for key, name, line in (
        ("supervised", "Supervised", {"color": colors.GRAY, "dash": "dot"}),
        ("semi_supervised", "Semi-supervised", {"color": colors.BLUE}),
    ):
        figure.add_scatter(
            x=label_counts, y=[point[key] for point in points], name=name, line=line, mode="lines+markers"
        )
    figure.update_xaxes(title="Labels given", tickvals=label_counts)
    figure.update_yaxes(title="Checks right", range=[0, 1.05], tickformat=".0%")
    return apply_figure_style(figure, 210).update_layout(legend={"orientation": "h", "y": 1.3, "x": -0.2})


def plot_learning_curves(result: Mapping[str, Any], titles: Mapping[str, str]) -> go.Figure:
    """Plot accuracy against the label budget. Error bars are the standard deviation over seeds."""
    figure = go.Figure()
    for (name, curve), color, symbol in zip(
        result["curves"].items(), _LINE_COLORS, _LINE_SYMBOLS, strict=False
    ):
        figure.add_scatter(
            x=[int(budget) for budget in curve],
            y=list(curve.values()),
            error_y={"array": list(result["spread"][name].values()), "thickness": 1},
            name=titles[name],
            mode="lines+markers",
            line={"color": color, "width": 4 if name == "default" else 1.5},
            marker={"symbol": symbol, "size": 8},
        )
    figure.update_xaxes(title="Labels given")
    figure.update_yaxes(title="Held-out accuracy", tickformat=".0%")
    return apply_figure_style(figure, 420)


def plot_embedding(
    coordinates: np.ndarray, sample_ids: Sequence[int], labels: Mapping[int, Label], classes: Sequence[str]
) -> go.Figure:
    """Plot the samples, with a marker for each label origin. A point's `customdata` is its sample id."""
    palette = colors.assign_class_colors(classes)
    rows_by_group: dict[tuple[str | None, str], list[int]] = defaultdict(list)
    for row, sample_id in enumerate(sample_ids):
        label = labels.get(sample_id)
        if not (label and label.unusable):
            rows_by_group[(label.name, label.origin) if label else (None, "")].append(row)
    trace_type = go.Scatter if len(sample_ids) <= _MAX_SVG_POINTS else go.Scattergl
    figure, legend_classes = go.Figure(), set()
    for name, origin in [(None, ""), *((name, origin) for origin in _MARKERS_BY_ORIGIN for name in classes)]:
        if group_rows := rows_by_group[name, origin]:
            title = escape_plotly_text(name or "No label")
            figure.add_trace(
                trace_type(
                    x=coordinates[group_rows, 0],
                    y=coordinates[group_rows, 1],
                    customdata=[[sample_ids[row]] for row in group_rows],
                    name=title,
                    legendgroup=title,
                    showlegend=name not in legend_classes,
                    mode="markers",
                    marker={"color": palette.get(name or "", colors.UNLABELED)}
                    | _MARKERS_BY_ORIGIN.get(origin, {}),
                    hovertemplate=f"%{{fullData.name}}{f' ({origin})' * bool(origin)}<extra></extra>",
                )
            )
            legend_classes.add(name)
    figure.update_xaxes(visible=False).update_yaxes(visible=False)
    return apply_figure_style(figure, 560).update_layout(
        dragmode="lasso", legend={"orientation": "h"}, showlegend=True
    )
