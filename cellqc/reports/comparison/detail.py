"""The curves and errors of one method, and the disagreements between two."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from cellqc.evaluation.comparison.record import ComparisonPredictions, ComparisonSummary
from cellqc.metrics.classification import compute_binary_auc
from cellqc.metrics.score_curves import (
    compute_reliability_curve,
    compute_roc_curve,
    cross_calibrate,
    normalize_scores,
)
from cellqc.reports.charts import apply_figure_style, escape_plotly_text, plot_confusion_matrix
from cellqc.reports.colors import BLACK, GRAY, assign_class_colors


def plot_result_details(
    summary: ComparisonSummary, predictions: ComparisonPredictions, result: dict[str, Any]
) -> dict[str, go.Figure]:
    """Return a result's plots by title. The matrix is a mean over repeats, and the curves use each
    sample's first test.
    """
    scores, classes = predictions.scores[result["name"]], summary["classes"]
    plots = {"Confusion matrix": plot_confusion_matrix(np.round(result["confusion"], 1).tolist(), classes)}
    if np.ptp(predictions.y_true):
        plots["ROC curves"] = _plot_roc_curves(normalize_scores(scores), predictions.y_true, classes)
    if "recipe" not in result:
        # A saved model's scores are the logs of its own probabilities.
        plots["Calibration"] = _plot_calibration(np.exp(scores), predictions.y_true)
    elif np.ptp(predictions.groups):
        plots["Calibration"] = _plot_calibration(
            cross_calibrate(scores, predictions.y_true, predictions.groups), predictions.y_true
        )
    return plots


def _create_unit_square_figure(x_title: str, y_title: str) -> go.Figure:
    figure = go.Figure().add_shape(
        type="line", x0=0, y0=0, x1=1, y1=1, line={"dash": "dot", "color": GRAY, "width": 1}, opacity=1
    )
    figure.update_xaxes(title=x_title, range=[0, 1.02], tickformat=".0%")
    return apply_figure_style(figure.update_yaxes(title=y_title, range=[0, 1.02], tickformat=".0%"))


def _plot_roc_curves(probabilities: np.ndarray, y_true: np.ndarray, classes: list[str]) -> go.Figure:
    figure, colors = (
        _create_unit_square_figure("Other classes taken for it", "Found"),
        assign_class_colors(classes),
    )
    for class_index in np.unique(y_true):
        name, roc_inputs = classes[class_index], (y_true == class_index, probabilities[:, class_index])
        false_positive_rates, true_positive_rates = compute_roc_curve(*roc_inputs)
        figure.add_scatter(
            x=false_positive_rates,
            y=true_positive_rates,
            mode="lines",
            line_color=colors[name],
            name=f"{escape_plotly_text(name)}: {compute_binary_auc(*roc_inputs):.2f}",
        )
    return figure.update_layout(
        legend={"x": 1, "y": 0.02, "xanchor": "right", "yanchor": "bottom", "bgcolor": "rgba(0,0,0,0)"}
    )


def _plot_calibration(probabilities: np.ndarray, y_true: np.ndarray) -> go.Figure:
    confidence, accuracies, counts = zip(*compute_reliability_curve(probabilities, y_true), strict=True)
    return _create_unit_square_figure("Stated confidence", "Right").add_scatter(
        x=confidence,
        y=accuracies,
        text=counts,
        line_color=BLACK,
        mode="lines+markers",
        hovertemplate="%{text} images: %{x:.0%} sure, %{y:.0%} right<extra></extra>",
    )


def build_tuned_parameter_rows(result: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the hyperparameters that tuning selected, most frequent first."""
    return [
        {
            key: f"{value:.4g}" if isinstance(value, float) else str(value)
            for key, value in choice["settings"].items()
        }
        | {"Chosen in folds": choice["folds"]}
        for choice in result["chosen"]
    ]


def find_misclassified(
    summary: ComparisonSummary, predictions: ComparisonPredictions, name: str
) -> list[int]:
    """Return the indices of the usually misclassified samples: critical errors first, then by error rate."""
    grades, classes = predictions.compute_majority_classes(name), np.array(summary["classes"])
    critical_class, critical_grade = summary["feared"] or (None, None)
    is_critical = (classes[predictions.y_true] == critical_class) & (classes[grades] == critical_grade)
    return [
        int(index)
        for index in np.lexsort((predictions.compute_correctness(name), ~is_critical))
        if grades[index] != predictions.y_true[index]
    ]


def find_disagreements(predictions: ComparisonPredictions, first_name: str, second_name: str) -> list[int]:
    return np.flatnonzero(
        predictions.compute_majority_classes(first_name) != predictions.compute_majority_classes(second_name)
    ).tolist()


def build_image_rows(
    summary: ComparisonSummary,
    predictions: ComparisonPredictions,
    sample_indices: list[int],
    method_by_heading: dict[str, str],
) -> list[dict[str, str]]:
    """Return a row for each of `sample_indices`. `method_by_heading` names the method whose grades fill
    each column.
    """
    classes, grades = (
        summary["classes"],
        {heading: predictions.compute_majority_classes(name) for heading, name in method_by_heading.items()},
    )
    return [
        {"Image": predictions.names[index], "Labelled": classes[predictions.y_true[index]]}
        | {
            heading + " " * (heading in ("Image", "Labelled")): classes[predicted[index]]
            for heading, predicted in grades.items()
        }
        for index in sample_indices
    ]
