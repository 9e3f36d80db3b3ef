"""Learning curves, from simulated labeling on the project's own labels."""

import streamlit as st

from cellqc.evaluation.learning_curves import STRATEGY_TITLES
from cellqc.reports.learning import plot_learning_curves
from cellqc.reports.tables import to_csv
from cellqc.services.jobs import has_active_job, start_job
from cellqc.services.labeling.learning_curves import CURVES_KIND, get_latest_curves, parse_budgets
from cellqc.services.projects import Project
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.session import get_author, handle_errors
from cellqc.ui.common.text import escape_markdown, format_count


def show_learning_curves(project: Project) -> None:
    st.caption("Replays labelling on this project's labelled images, with a third held out to test on.")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        budgets_text = st.text_input("Numbers of labels", placeholder="20, 45, 75, 150, 300", width=260)
        repeats = st.number_input("Seeds", 1, 100, None, placeholder="Automatic", width=180)
        is_submitted = st.button(
            "Replay labelling", type="primary", disabled=has_active_job(project, CURVES_KIND)
        )
    if is_submitted:
        with handle_errors():
            start_job(
                project,
                CURVES_KIND,
                author=get_author(),
                budgets=parse_budgets(budgets_text),
                repeats=repeats,
            )
            st.rerun()
    show_job(project, CURVES_KIND)
    if not (result := get_latest_curves(project)):
        return
    st.plotly_chart(plot_learning_curves(result, STRATEGY_TITLES))
    st.caption(
        escape_markdown(
            f"{format_count(result['images'], 'image')}. Bars are the SD over {format_count(len(result['seeds']), 'seed')}. {result['grouping']} {' '.join(result['notes'])}"
        )
    )
    if automatic_fractions := result.get("graded_share"):
        st.markdown("**The model that Label would save**")
        table = {
            "Labels": list(automatic_fractions),
            "Graded by itself": [f"{fraction:.0%}" for fraction in automatic_fractions.values()],
            "Of those, right": [
                "" if accuracy is None else f"{accuracy:.1%}"
                for accuracy in result["graded_accuracy"].values()
            ],
        }
        st.dataframe(table, hide_index=True, width="content")
    rows = [
        {
            "strategy": strategy,
            "labels": int(budget),
            "accuracy": accuracy,
            "sd": result["spread"][strategy][budget],
        }
        for strategy, curve in result["curves"].items()
        for budget, accuracy in curve.items()
    ]
    st.download_button("Download table", to_csv(rows), "cellqc-curves.csv", "text/csv", on_click="ignore")
