"""The tables of wells and images, and the comparison of lines, passages and operators."""

import pandas as pd
import streamlit as st

from cellqc.cultures.well_summaries import CLASS_FRACTION_PREFIX, MEASUREMENT_COLUMNS
from cellqc.reports.group_comparison import plot_group_comparison
from cellqc.reports.tables import to_csv
from cellqc.services.cultures.lines import get_latest_culture_summaries, summarize_cultures_by
from cellqc.services.cultures.well_summaries import build_image_rows, build_well_rows, get_well_summaries
from cellqc.services.projects import Project
from cellqc.services.projects.classes import get_class_colors
from cellqc.services.projects.templates import is_culture_project


def show_well_table(project: Project, summaries: pd.DataFrame) -> None:
    with st.container(horizontal=True):
        row_builders = {
            "wells": lambda: build_well_rows(project, get_well_summaries(project)),
            "images": lambda: build_image_rows(project),
        }
        for name, build_rows in row_builders.items():
            st.download_button(
                f"Download the {name} of all plates",
                lambda build_rows=build_rows: to_csv(build_rows()),  # type: ignore[misc]
                f"cellqc-{name}.csv",
                "text/csv",
                on_click="ignore",
            )
    _show_summary_table(pd.DataFrame(build_well_rows(project, summaries)).drop(columns="plate"))


def show_line_comparison(project: Project) -> None:
    group_columns = ["line", "passage", "operator"] if is_culture_project(project) else ["line", "operator"]
    group_by = st.segmented_control(
        "Compare by", group_columns, default="line", required=True, format_func=str.capitalize
    )
    cultures = get_latest_culture_summaries(project)
    if not (cultures[group_by] != "").any():
        st.info(f"No well has a {group_by} yet. Give it under Layout, by typing or with a table.")
        return
    summary = summarize_cultures_by(cultures, group_by)
    charts = plot_group_comparison(cultures, summary, group_by, get_class_colors(project))
    for column, chart in zip(st.columns(max(2, len(charts))), charts, strict=False):
        column.plotly_chart(chart, config={"displayModeBar": False})
    _show_summary_table(summary.reset_index())
    st.caption(
        "Each culture counts once, as it was at its last scan. The doubling time is the median, in hours."
    )


def _show_summary_table(table: pd.DataFrame) -> None:
    """Show `table` without its empty columns, and with fractions as percentages."""
    nonempty_table = table.loc[:, (table.notna() & (table != "")).any()]
    fraction_columns = [
        column
        for column in nonempty_table
        if column in (*MEASUREMENT_COLUMNS, "over_limit") or column.startswith(CLASS_FRACTION_PREFIX)
    ]
    titles = {column: column.replace("_", " ").capitalize() for column in nonempty_table}
    percent_configs = {
        column: st.column_config.NumberColumn(titles[column], format="%.0f%%") for column in fraction_columns
    }
    percent_table = nonempty_table.assign(
        **{column: 100 * nonempty_table[column].astype(float) for column in fraction_columns}
    )
    st.dataframe(percent_table, hide_index=True, column_config=titles | percent_configs)
