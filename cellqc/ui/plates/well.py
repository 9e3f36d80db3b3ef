"""One well in one scan: its fields in the viewer, and its culture's growth."""

from typing import Any

import pandas as pd
import streamlit as st

from cellqc.cultures.criteria import format_percent, is_known
from cellqc.cultures.growth import forecast_confluence
from cellqc.reports.colors import GRAY, REVIEW
from cellqc.reports.plates import render_time_series_chart
from cellqc.services.cultures.field_selection import get_image_measurements, rank_fields_by_severity
from cellqc.services.cultures.well_summaries import get_lab_criteria
from cellqc.services.grading.batches import get_latest_final_grades, get_object_masks
from cellqc.services.measurement.overlays import format_measurements
from cellqc.services.measurement.project import MeasurementService
from cellqc.services.projects import Project
from cellqc.services.projects.classes import get_class_colors
from cellqc.services.projects.templates import is_culture_project
from cellqc.ui.classify.measurement_widgets import build_field_base_layer, build_field_layers
from cellqc.ui.common.session import handle_errors
from cellqc.ui.common.text import escape_markdown
from cellqc.ui.plates.drawing import show_well_chart
from cellqc.ui.viewer.layers import Layer, build_outline_layer
from cellqc.ui.viewer.viewer import show_viewer


def show_well_fields(project: Project, well_summary: pd.DataFrame, key: str, reserved_height: int) -> None:
    """Show the fields of `well_summary`, a one-row table, with the worst field first."""
    fields = next(iter(rank_fields_by_severity(project, well_summary).values()), [])
    if not fields:
        return
    viewer_container, caption_container = (
        st.container(),
        st.container(horizontal=True, vertical_alignment="center"),
    )
    field_number = 1
    if len(fields) > 1:
        input_key = f"{key}-field-{fields[0].image}"
        field_number = caption_container.number_input(
            f"Field, of {len(fields)}", 1, len(fields), key=input_key, width=130
        )
    placement, measurement_service = fields[field_number - 1], MeasurementService(project)
    final_grades = get_latest_final_grades(project, [placement.image])
    with viewer_container, handle_errors():
        grade_layers = _build_grade_layers(project, final_grades)
        layers = (
            build_field_layers(measurement_service, placement.image, include_outlines=not grade_layers)
            + grade_layers
        )
        show_viewer(
            build_field_base_layer(measurement_service, placement.image),
            layers,
            key=key,
            reserved_height=reserved_height,
        )
    measurements = get_image_measurements(project, placement.image)
    caption_parts = (
        [format_measurements(measurements, measurement_service.config.object_type)]
        if measurements and is_culture_project(project)
        else []
    )
    caption_parts += [
        _describe_grade(final_grade)
        for final_grade in final_grades
        if not final_grade.object_number and final_grade.state != "ungraded"
    ]
    caption_container.caption(
        f"{escape_markdown(' · '.join(caption_parts))}  \n{escape_markdown(placement.name)}"
    )


def _describe_grade(final_grade: Any) -> str:
    return "waiting for review" if final_grade.state == "waiting" else f"graded {final_grade.class_or_state}"


def _build_grade_layers(project: Project, final_grades: list[Any]) -> list[Layer]:
    """Return a layer of the individually graded colonies or cells, in their grades' colors, if there are
    any.
    """
    if not (object_grades := [final_grade for final_grade in final_grades if final_grade.object_number]):
        return []
    class_colors = get_class_colors(project)
    object_masks = get_object_masks(project, object_grades)
    colors = [
        REVIEW if final_grade.state == "waiting" else class_colors.get(final_grade.grade, GRAY)
        for final_grade in object_grades
    ]
    legend = [*class_colors.items(), ("waiting for review", REVIEW)]
    return [
        build_outline_layer(
            object_masks, colors, "Grades", tooltips=list(map(_describe_grade, object_grades)), legend=legend
        )
    ]


def show_growth_curve(project: Project, time_course: pd.DataFrame, fit: Any, key: str) -> None:
    """Plot one culture's `time_course`. `fit` is its growth curve, or None if no forecast applies."""
    if time_course.confluence.isna().all():
        return
    criteria = get_lab_criteria(project).get_for_line(time_course.line.iloc[-1])
    show_well_chart(
        render_time_series_chart(time_course, threshold=criteria.passage_confluence, fit=fit), key
    )
    if fit is not None and is_known(fit.level):
        estimate, lower_bound, upper_bound = map(format_percent, forecast_confluence(fit, 24))
        doubling_text = (
            f"It doubles every {fit.doubling_hours:.0f} hours. " if is_known(fit.doubling_hours) else ""
        )
        st.caption(
            f"{doubling_text}A day after its last scan, it should be {estimate} confluent ({lower_bound} to {upper_bound})."
        )
