"""A saved comparison run: its conclusion, followed by the detailed results."""

import streamlit as st

from cellqc.evaluation.comparison.record import Comparison, rank_results
from cellqc.reports.comparison import conclusions, overview, table
from cellqc.reports.comparison.page import render_comparison_report
from cellqc.reports.tables import to_csv
from cellqc.services.comparison.runs import (
    SUITE_RUN_KIND,
    get_adopted_method,
    is_run_outdated,
    list_runs,
    open_run,
)
from cellqc.services.projects import Project
from cellqc.ui.common.session import handle_errors
from cellqc.ui.common.text import escape_markdown, format_timestamp
from cellqc.ui.compare.method_detail import (
    show_adopt_button,
    show_adoption_status,
    show_method_detail,
    show_pairwise_comparison,
)


def show_runs(project: Project) -> None:
    conclusion_container, details_container = st.container(border=True), st.container()
    with st.expander("Earlier runs, downloads and method"):
        run_id = show_run_menu(project, SUITE_RUN_KIND)
    comparison = open_run(project, run_id)
    with conclusion_container, handle_errors():
        _show_conclusion(project, run_id, comparison)
    with details_container, handle_errors():
        show_overview(run_id, comparison)
        for failure in conclusions.describe_failures(comparison.summary):
            st.warning(escape_markdown(f"Failed: {failure}"))
        if comparison.predictions:
            show_pairwise_comparison(project, comparison, show_method_detail(project, run_id, comparison))


def show_run_menu(project: Project, kind: str, default_run_id: int | None = None) -> int:
    """Show the run menu with the selected run's downloads and protocol, and return that run's id."""
    run_titles = {
        saved_run.id: f"{saved_run.name}, {format_timestamp(saved_run.created)} (run {saved_run.id})"
        for saved_run in list_runs(project, kind)
    }
    with st.container(horizontal=True, vertical_alignment="bottom"):
        # The key changes with each new run, so that the newest is selected.
        run_id = st.selectbox(
            "Run",
            run_titles,
            list(run_titles).index(default_run_id) if default_run_id in run_titles else 0,
            run_titles.__getitem__,
            key=f"run-{max(run_titles)}-{default_run_id}",
        )
        comparison = open_run(project, run_id)
        file_stem = f"cellqc-comparison-{run_id}"
        st.download_button(
            "Table (CSV)",
            lambda: to_csv(table.build_export_rows(comparison.summary)),
            f"{file_stem}.csv",
            "text/csv",
            on_click="ignore",
        )
        st.download_button(
            "Report (HTML)",
            lambda: render_comparison_report(comparison),
            f"{file_stem}.html",
            "text/html",
            on_click="ignore",
        )
    st.caption(escape_markdown(" ".join(conclusions.describe_protocol(comparison.summary))))
    return run_id


def _show_conclusion(project: Project, run_id: int, comparison: Comparison) -> None:
    if is_run_outdated(project, run_id):
        st.warning(
            "This comparison is outdated: the labels or classes have changed since. Press **Compare** to repeat it."
        )
    headline, *sentences = conclusions.describe_conclusions(comparison.summary)
    st.markdown(f"##### {escape_markdown(headline)}", anchors=False)
    if sentences:
        st.write(escape_markdown(" ".join(sentences)))
    if (
        comparison.predictions
        and conclusions.is_better_than_baseline(comparison.summary)
        and not get_adopted_method(project, run_id)
    ):
        with st.container(horizontal=True, vertical_alignment="center"):
            show_adopt_button(
                project,
                run_id,
                comparison,
                conclusions.select_recommended_result(comparison.summary),
                "recommended",
            )
    show_adoption_status(project, run_id)


def show_overview(run_id: int, comparison: Comparison) -> None:
    """Show all results in one chart or table. A click on a result selects it in the detail view."""
    summary, predictions = comparison.summary, comparison.predictions
    titles = {result["name"]: result["title"] for result in rank_results(summary)}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        display_mode = st.segmented_control(
            "Show as", ["Heat map", "Bars", "Table"], default="Heat map", required=True
        )
        metrics_by_title = {metric.title: metric for metric in overview.list_metrics(summary)}
        metric = metrics_by_title[
            st.selectbox("Score", metrics_by_title, width=260, disabled=display_mode == "Table")
        ]
    chart_key = f"chart-{run_id}-{display_mode}"

    def select_clicked_result() -> None:
        for point in st.session_state[chart_key].selection.points:
            if point.get("customdata") in titles:
                st.session_state[f"selected-method-{run_id}"] = point["customdata"]

    if display_mode == "Table":
        st.dataframe(
            table.build_display_rows(summary),
            hide_index=True,
            height=min(500, 38 + 35 * len(titles)),
            placeholder="–",
        )
    else:
        figure = (overview.plot_heatmap if display_mode == "Heat map" else overview.plot_bars)(
            summary, metric
        )
        st.plotly_chart(
            figure,
            key=chart_key,
            on_select=select_clicked_result,
            selection_mode="points",
            config={"displayModeBar": False},
        )
    if predictions and display_mode != "Table":
        legend_text = "★ marks" if display_mode == "Heat map" else "Whiskers are 95% intervals. Dark bars are"
        st.caption(
            f"{legend_text} those that cannot be told from the best in accuracy. Click one to look closer, below."
        )
