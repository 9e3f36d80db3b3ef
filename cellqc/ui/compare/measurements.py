"""Compare's view of which measurements separate the grades."""

from functools import partial
from typing import Any

import streamlit as st

from cellqc.core.types import infer_bad_classes
from cellqc.reports.separation import (
    format_measurement_title,
    plot_distribution_by_grade,
    plot_measurement_ranking,
    plot_measurement_roc,
)
from cellqc.reports.tables import to_csv
from cellqc.services.comparison.separation import (
    SEPARATION_KIND,
    get_latest_separation,
    is_separation_current,
)
from cellqc.services.jobs import start_job
from cellqc.services.projects import Project
from cellqc.ui.common.jobs import show_job
from cellqc.ui.common.session import get_author
from cellqc.ui.common.text import escape_markdown


def show_separation(project: Project) -> None:
    st.write("Which sizes, shapes and textures differ between your grades? This needs labels, but no model.")
    job = show_job(project, SEPARATION_KIND)
    if job and job.active:
        return
    result = get_latest_separation(project)
    if not (result and is_separation_current(project, result)):
        button_text = "Labels have changed: rank again" if result else "Rank the measurements"
        if st.button(button_text, type="primary"):
            start_job(project, SEPARATION_KIND, author=get_author())
            st.rerun()
    if result:
        _show_ranking(result)


def _show_ranking(result: dict[str, Any]) -> None:
    grades = list(result["ranked"])
    ranking_column, detail_column = st.columns([3, 2], gap="large")
    grade = ranking_column.selectbox(
        "Grade, against all the others", grades, grades.index([*infer_bad_classes(grades), *grades][0])
    )
    rows_by_measurement = {row["measurement"]: row for row in result["ranked"][grade]}
    ranking_column.plotly_chart(plot_measurement_ranking(list(rows_by_measurement.values()), grade))
    measurement_name = detail_column.selectbox(
        "Measurement", rows_by_measurement, format_func=format_measurement_title
    )
    detail_column.plotly_chart(
        plot_distribution_by_grade(result["values"][measurement_name], result["labels"], measurement_name)
    )
    detail_column.plotly_chart(
        plot_measurement_roc(
            result["values"][measurement_name],
            result["labels"],
            grade,
            rows_by_measurement[measurement_name]["higher"],
        )
    )
    source_text = (
        "the largest colony of each labelled image" if result["whole_fields"] else "each labelled object"
    )
    st.caption(
        f"From {source_text} ({len(result['labels']):,}), in pixels. 1 is a perfect separation and 0.5 is chance. "
        f"The best of {len(rows_by_measurement)} is flattered by being picked. {escape_markdown(' '.join(result['notes']))}"
    )
    st.download_button(
        "Download the ranking",
        partial(_build_ranking_csv, result),
        "measurement-ranking.csv",
        "text/csv",
        on_click="ignore",
    )


def _build_ranking_csv(result: dict[str, Any]) -> bytes:
    return to_csv(
        {
            "grade": grade,
            "measurement": row["measurement"],
            "direction": "higher" if row["higher"] else "lower",
        }
        | {
            "auc": row["auc"],
            "auc_low": row["interval"][0],
            "auc_high": row["interval"][1],
            "fisher": row["fisher"],
        }
        for grade, rows in result["ranked"].items()
        for row in rows
    )
