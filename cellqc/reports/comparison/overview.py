"""All results of a comparison, as a heat map and as a bar chart."""

from dataclasses import dataclass
from textwrap import wrap
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from cellqc.evaluation.comparison.record import ComparisonSummary, list_results
from cellqc.reports.charts import apply_figure_style, escape_plotly_text
from cellqc.reports.colors import BLACK, GRAY, SEQUENTIAL_COLORSCALE, UNLABELED, assign_class_colors

MethodResult = dict[str, Any]
BASELINE_TITLE = "Always guessing"
_ROW_HEIGHT, _PANEL_GAP = 30, 42


@dataclass(frozen=True)
class Metric:
    """A score in the results or, with `class_name`, that class's true positive rate."""

    key: str
    title: str
    class_name: str | None = None

    def get_value(self, result: MethodResult) -> float | None:
        return result["tpr"].get(self.class_name) if self.class_name else result.get(self.key)

    def get_interval(self, result: MethodResult) -> list[float] | None:
        if self.class_name:
            return result.get("tpr_intervals", {}).get(self.class_name)
        return result.get(f"{self.key}_interval")

    def get_baseline(self, summary: ComparisonSummary) -> float:
        if self.class_name:
            return float(self.class_name == summary["commonest"])
        class_count = sum(count > 0 for count in summary["counts"].values())
        return {"accuracy": summary["baseline"], "balanced_accuracy": 1 / class_count, "auc": 0.5}[self.key]


def list_metrics(summary: ComparisonSummary) -> list[Metric]:
    overall_metrics = [
        Metric("accuracy", "Accuracy"),
        Metric("balanced_accuracy", "Balanced accuracy"),
        Metric("auc", "AUC"),
    ]
    all_metrics = overall_metrics + [Metric("tpr", f"TPR of {name}", name) for name in summary["classes"]]
    return [
        metric
        for metric in all_metrics
        if any(metric.get_value(result) is not None for result in summary["results"])
    ]


def _group_into_panels(results: list[MethodResult]) -> list[list[MethodResult]]:
    """Group rows that have a column in common, as the LS-SVMs do by kernel and the k-NNs by distance."""
    panels: list[list[MethodResult]] = []
    for row in dict.fromkeys(result["row"] for result in results):
        row_results = [result for result in results if result["row"] == row]
        columns = {result["column"] for result in row_results}
        panel = next(
            (candidate for candidate in panels if columns & {result["column"] for result in candidate}), None
        )
        if panel is None:
            panels.append(row_results)
        else:
            panel += row_results
    return panels


def plot_heatmap(summary: ComparisonSummary, metric: Metric) -> go.Figure:
    score_by_name = {result["name"]: metric.get_value(result) for result in list_results(summary)}
    score_by_name[""] = metric.get_baseline(summary)
    reference_results = [{"name": "", "title": BASELINE_TITLE}, *filter(None, [summary.get("reference")])]
    panels = [
        [result | {"row": "For comparison", "column": result["title"]} for result in reference_results],
        *_group_into_panels(summary["results"]),
    ]
    rows, columns = (
        [list(dict.fromkeys(result[key] for result in panel)) for panel in panels]
        for key in ("row", "column")
    )
    valid_scores = [score for score in score_by_name.values() if score is not None]
    low, high = min(valid_scores), max(max(valid_scores), min(valid_scores) + 0.01)
    height = sum(len(row_names) * _ROW_HEIGHT + _PANEL_GAP for row_names in rows)
    figure = make_subplots(
        len(panels), row_heights=[len(row_names) for row_names in rows], vertical_spacing=_PANEL_GAP / height
    )
    labels = []
    for panel_number, (panel, row_names, column_names) in enumerate(
        zip(panels, rows, columns, strict=True), 1
    ):
        y, x = (
            [row_names.index(cell["row"]) for cell in panel],
            [column_names.index(cell["column"]) for cell in panel],
        )
        figure.add_traces(_build_cell_traces(panel, x, y, score_by_name), panel_number, 1)
        axis_suffix = "" if panel_number == 1 else panel_number
        for cell, cell_x, cell_y in zip(panel, x, y, strict=True):
            position = {
                "x": cell_x,
                "y": cell_y,
                "xref": f"x{axis_suffix}",
                "yref": f"y{axis_suffix}",
                "showarrow": False,
            }
            labels.append(position | _build_cell_label(cell, score_by_name[cell["name"]], (low + high) / 2))
        column_count = max(map(len, columns))
        figure.update_xaxes(
            _build_axis_layout(column_names),
            range=[-0.5, column_count - 0.5],
            side="top",
            tickangle=0,
            row=panel_number,
            col=1,
        )
        figure.update_yaxes(
            _build_axis_layout(row_names),
            range=[len(row_names) - 0.5, -0.5],
            automargin=True,
            row=panel_number,
            col=1,
        )
    colorbar = {
        "tickformat": ".0%",
        "title": {"text": escape_plotly_text(metric.title), "side": "right"},
        "thickness": 12,
    }
    color_axis = {"colorscale": SEQUENTIAL_COLORSCALE, "colorbar": colorbar, "cmin": low, "cmax": high}
    return apply_figure_style(figure, height + 10).update_layout(
        showlegend=False, hoverdistance=80, coloraxis=color_axis, annotations=labels
    )


def _build_cell_traces(
    panel: list[MethodResult], x: list[int], y: list[int], score_by_name: dict[str, float | None]
) -> list[Any]:
    """Return the heat map trace, and invisible markers that carry each cell's name for click events."""
    grid = np.full((max(y) + 1, max(x) + 1), None)
    grid[y, x] = [score_by_name[result["name"]] for result in panel]
    markers = go.Scatter(
        x=x,
        y=y,
        customdata=[result["name"] for result in panel],
        hovertext=[escape_plotly_text(result["title"]) for result in panel],
        hoverinfo="text",
        mode="markers",
        marker={"size": _ROW_HEIGHT, "color": "rgba(0,0,0,0)", "symbol": "square"},
    )
    return [go.Heatmap(z=grid.tolist(), coloraxis="coloraxis", xgap=2, ygap=2, hoverinfo="skip"), markers]


def _build_cell_label(result: MethodResult, score: float | None, midpoint: float) -> dict[str, Any]:
    if score is None:
        return {"text": "failed" if result.get("failure") else "–", "font": {"color": GRAY}}
    text = f"{100 * score:.1f}{' ★' * bool(result.get('could_be_best'))}"
    return {"text": text, "font": {"color": "black" if score >= midpoint else "white", "size": 13}}


def _build_axis_layout(names: list[str]) -> dict[str, Any]:
    hidden_axis = {"showline": False, "showgrid": False, "zeroline": False, "ticks": "", "fixedrange": True}
    return hidden_axis | {
        "tickvals": list(range(len(names))),
        "ticktext": [escape_plotly_text(name) for name in names],
    }


def plot_bars(summary: ComparisonSummary, metric: Metric) -> go.Figure:
    """Plot a bar for each result, grouped by row, with 95% intervals if `metric` has them."""
    results = [result for result in summary["results"] if metric.get_value(result) is not None]
    values = [metric.get_value(result) or 0 for result in results]
    intervals = [
        metric.get_interval(result) or [value, value] for result, value in zip(results, values, strict=True)
    ]
    highlight_color = (
        assign_class_colors(summary["classes"])[metric.class_name] if metric.class_name else GRAY
    )
    rows = [
        "<br>".join(map(escape_plotly_text, wrap(result["row"], 12, break_long_words=False)))
        for result in results
    ]
    columns = [escape_plotly_text(result["column"]) for result in results]
    figure = go.Figure(
        go.Bar(
            x=[rows, columns] if len(set(columns)) > 1 else rows,
            y=values,
            customdata=[result["name"] for result in results],
            hovertext=[escape_plotly_text(result["title"]) for result in results],
            hovertemplate="%{hovertext}: %{y:.1%}<extra></extra>",
            marker_color=[
                highlight_color if result.get("could_be_best", True) else UNLABELED for result in results
            ],
            error_y={
                "array": [high - value for (_, high), value in zip(intervals, values, strict=True)],
                "arrayminus": [value - low for (low, _), value in zip(intervals, values, strict=True)],
                "visible": any(low < high for low, high in intervals),
                "thickness": 1,
                "width": 2,
                "color": BLACK,
            },
            showlegend=False,
        )
    )
    lines = [(BASELINE_TITLE, metric.get_baseline(summary), "dot")]
    if (reference := summary.get("reference")) and (level := metric.get_value(reference)) is not None:
        lines.append((reference["title"], level, "dash"))
    for title, level, dash in lines:
        line = {"dash": dash, "color": BLACK, "width": 1.5}
        figure.add_hline(
            level, line=line, opacity=1, name=f"{escape_plotly_text(title)}: {level:.1%}", showlegend=True
        )
    figure.update_yaxes(title=escape_plotly_text(metric.title), tickformat=".0%", range=[0, 1.02])
    figure.update_xaxes(tickfont_size=10, automargin=True)
    return apply_figure_style(figure, 480).update_layout(legend={"orientation": "h", "y": 1.08})
