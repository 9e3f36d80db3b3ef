"""Plotly figures that several pages share."""

import html
from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go


def escape_plotly_text(text: str) -> str:
    """Escape user-supplied `text`, since Plotly interprets HTML tags in labels."""
    return html.escape(text, quote=False)


def apply_figure_style(figure: go.Figure, height: int = 320) -> go.Figure:
    return figure.update_layout(
        height=height, margin={"l": 10, "r": 10, "t": 30, "b": 10}, template="simple_white"
    )


def plot_confusion_matrix(confusion: Sequence[Sequence[int]], classes: Sequence[str]) -> go.Figure:
    """Plot the counts, shaded by their fraction of the true class."""
    counts, names = np.array(confusion), [escape_plotly_text(name) for name in classes]
    figure = go.Figure(
        go.Heatmap(
            z=counts / np.maximum(counts.sum(axis=1, keepdims=True), 1),
            x=names,
            y=names,
            text=counts,
            texttemplate="%{text}",
            hovertemplate="%{text} labelled %{y}, graded %{x}<extra></extra>",
            colorscale="Blues",
            zmin=0,
            zmax=1,
            showscale=False,
        )
    )
    figure.update_xaxes(title="Graded as", type="category")
    figure.update_yaxes(title="Labelled as", type="category", autorange="reversed")
    return apply_figure_style(figure, max(280, 30 * len(names) + 110))
