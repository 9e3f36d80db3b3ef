"""An ensemble's member scores, as a sentence, a figure and a table."""

from dataclasses import asdict
from typing import Any

import plotly.graph_objects as go

from cellqc.evaluation.members import MemberScore, MemberScores
from cellqc.reports.charts import apply_figure_style, escape_plotly_text
from cellqc.reports.colors import BLUE, GRAY, ORANGE


def describe_fusion_gain(scores: MemberScores) -> str:
    fused, best = scores.fused, scores.best_member
    gain_points = 100 * (fused.auc - best.auc)
    change_text = (
        "changes nothing"
        if abs(gain_points) < 0.05
        else f"{'adds' if gain_points > 0 else 'loses'} {abs(gain_points):.1f} points of AUC"
    )
    return (
        f"Together, the {fused.members} members reach an AUC of {fused.auc:.1%} (accuracy {fused.accuracy:.1%}). "
        f"The best one alone, {best.name}, reaches {best.auc:.1%} ({best.accuracy:.1%}). Fusion {change_text}."
    )


def plot_member_scores(scores: MemberScores) -> go.Figure:
    """Plot a row for each ensemble, with a marker for each member."""

    def build_scatter(name: str, entries: list[MemberScore], **marker: Any) -> go.Scatter:
        return go.Scatter(
            name=name,
            x=[entry.auc for entry in entries],
            y=[escape_plotly_text(entry.ensemble) for entry in entries],
            text=[escape_plotly_text(entry.name) for entry in entries],
            mode="markers",
            marker=marker,
            hovertemplate="%{text}: %{x:.1%}<extra></extra>",
        )

    multi_member_ensembles = [ensemble for ensemble in scores.ensembles if ensemble.members > 1]
    figure = go.Figure(
        [
            build_scatter("One member", scores.members, color=GRAY, size=9, opacity=0.7),
            build_scatter("The row fused", multi_member_ensembles, color=ORANGE, size=13, symbol="diamond"),
        ]
    )
    figure.add_vline(
        scores.fused.auc, line={"color": BLUE, "width": 2}, opacity=1, name="All fused", showlegend=True
    )
    figure.update_xaxes(title="AUC on held-out images", tickformat=".1~%")
    figure.update_yaxes(type="category", autorange="reversed")
    figure.update_layout(legend={"orientation": "h", "y": 1, "yanchor": "bottom"})
    return apply_figure_style(figure, 140 + 36 * len(scores.ensembles))


def build_member_rows(scores: MemberScores) -> list[dict[str, Any]]:
    entries_by_level = {"all": [scores.fused], "ensemble": scores.ensembles, "member": scores.members}
    return [
        {"level": level, **asdict(entry)} for level, entries in entries_by_level.items() for entry in entries
    ]
