"""A comparison as one HTML file that needs no network."""

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from cellqc.evaluation.comparison.record import Comparison
from cellqc.reports.comparison import conclusions, detail, overview, table
from cellqc.reports.html import render_page

MAX_MISCLASSIFIED_ROWS = 200


def _render_figure(figure: go.Figure) -> str:
    return figure.to_html(full_html=False, include_plotlyjs=False, config={"displayModeBar": False})


def render_comparison_report(comparison: Comparison) -> str:
    summary, predictions = comparison.summary, comparison.predictions
    accuracy, *other_metrics = overview.list_metrics(summary)
    recommended_details = None
    if predictions:
        result = conclusions.select_recommended_result(summary)
        misclassified = detail.find_misclassified(summary, predictions, result["name"])
        recommended_details = {
            "title": result["title"],
            "figures": {
                title: _render_figure(figure)
                for title, figure in detail.plot_result_details(summary, predictions, result).items()
            },
            "settings": detail.build_tuned_parameter_rows(result),
            "error_count": len(misclassified),
            "misgraded": detail.build_image_rows(
                summary, predictions, misclassified[:MAX_MISCLASSIFIED_ROWS], {"Graded": result["name"]}
            ),
        }
    return render_page(
        "comparison/page.html",
        summary=summary,
        script=get_plotlyjs(),
        verdict=conclusions.describe_conclusions(summary),
        method=conclusions.describe_protocol(summary),
        failures=conclusions.describe_failures(summary),
        bars=_render_figure(overview.plot_bars(summary, accuracy)),
        heatmaps={
            metric.title: _render_figure(overview.plot_heatmap(summary, metric))
            for metric in (accuracy, *other_metrics)
        },
        rows=table.build_display_rows(summary),
        recommended=recommended_details,
    )
