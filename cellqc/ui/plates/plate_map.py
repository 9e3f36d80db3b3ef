"""A plate's map and time courses, and the selected well."""

from collections.abc import Mapping

import pandas as pd
import streamlit as st

from cellqc.cultures.types import VesselSummary
from cellqc.cultures.wells import find_plate_sizes
from cellqc.reports import plates
from cellqc.services.cultures.today import fit_growth_curves
from cellqc.services.cultures.well_summaries import get_lab_criteria
from cellqc.services.projects import Project
from cellqc.services.projects.classes import get_class_colors
from cellqc.ui.common.text import escape_markdown, format_count
from cellqc.ui.plates import well
from cellqc.ui.plates.drawing import show_well_chart
from cellqc.ui.today import criteria

_LATEST_SCAN = "Latest scan"
_BADGE_COLORS = {"within limit": "blue", "over limit": "red", "undecided": "violet"}


def show_vessel_menu(vessels: Mapping[str, VesselSummary]) -> VesselSummary | None:
    """Return the selected vessel, by default the one imaged last. A renamed plate stays selected."""
    requested_key = st.session_state.pop("requested-plate", st.session_state.get("plate"))
    if not vessels:
        return None
    st.session_state["plate"] = requested_key if requested_key in vessels else next(iter(vessels))
    names = {key: vessel.name for key, vessel in vessels.items()}
    return vessels[
        st.selectbox(
            "Plate",
            names,
            format_func=names.__getitem__,
            key="plate",
            label_visibility="collapsed",
            width=170,
        )
    ]


def _get_selected_well(vessel: VesselSummary, summaries: pd.DataFrame) -> str:
    """Return the clicked well, or else the first well over its threshold, or else the first well."""
    clicked_well: str = st.session_state.get(f"well-{vessel.key}", "")
    return (
        clicked_well
        if clicked_well in set(summaries.well)
        else [*summaries.well[summaries.verdict == "over limit"], summaries.well.min()][0]
    )


def show_plate_map(project: Project, vessel: VesselSummary, summaries: pd.DataFrame) -> None:
    map_column, well_column = st.columns([9, 10], gap="medium")
    with map_column.container(horizontal=True, wrap=False):
        times = [_LATEST_SCAN, *summaries.time.unique()[::-1]]
        time = st.selectbox("Scan", times, key=f"scan-{vessel.key}")
        color_by = st.selectbox("Colour by", plates.list_color_modes(summaries), key="colouring")
        plate_formats = find_plate_sizes(summaries.well)
        plate_format = (
            plate_formats[0]
            if vessel.is_flask
            else st.selectbox("Wells", plate_formats, key=f"size-{vessel.key}", width=80)
        )
    scan_summaries = (
        summaries if time == _LATEST_SCAN else summaries[summaries.time == time]
    ).drop_duplicates("well", keep="last")
    selected_well = _get_selected_well(vessel, scan_summaries)
    well_summary = scan_summaries[scan_summaries.well == selected_well]
    (row,) = well_summary.itertuples()
    with map_column:
        if not vessel.is_flask:
            html = plates.render_plate_map(
                scan_summaries, color_by, plate_format, get_class_colors(project), selected_well
            )
            show_well_chart(
                html,
                "plate-map",
                lambda well_name: st.session_state.update({f"well-{vessel.key}": well_name}),
            )
        time_course = summaries[summaries.culture == row.culture]
        is_active = row.current and pd.isna(row.ended_by)
        growth_fits = fit_growth_curves(project, [row.line]) if is_active else pd.DataFrame()
        well.show_growth_curve(
            project,
            time_course,
            growth_fits.loc[row.culture] if row.culture in growth_fits.index else None,
            "well-growth",
        )
        for sentence in get_lab_criteria(project).describe([row.line], well_summary):
            st.caption(escape_markdown(sentence))
        criteria.show_criteria_button(project)
    with well_column:
        verdict_badge = (
            f":{_BADGE_COLORS[row.verdict]}-badge[{row.verdict.capitalize()}] "
            if row.verdict in _BADGE_COLORS
            else ""
        )
        st.markdown(f"{verdict_badge}**{escape_markdown(plates.describe_well(row))}**")
        ended_text = "" if pd.isna(row.ended_by) else "since passaged or discarded"
        st.caption(
            escape_markdown(
                " · ".join(
                    filter(None, (row.time, format_count(row.images, "image"), row.operator, ended_text))
                )
            )
        )
        well.show_well_fields(project, well_summary, "plate-viewer", reserved_height=300)


def show_time_courses(project: Project, vessel: VesselSummary, summaries: pd.DataFrame) -> None:
    measurement_titles = [
        title for title, column in plates.FRACTION_COLUMNS.items() if summaries[column].notna().any()
    ]
    if not measurement_titles:
        st.info("Nothing on this plate has been measured yet.")
        return
    with st.container(horizontal=True):
        column = plates.FRACTION_COLUMNS[st.selectbox("Show", measurement_titles, width=200)]
        selected_well = st.selectbox(
            "Pick out a well", sorted(set(summaries.well)), None, key=f"picked-{vessel.key}", width=200
        )
    lab_criteria = get_lab_criteria(project)
    criterion_name = {"confluence": "passage_confluence", "differentiated": "cleanup_threshold"}.get(column)
    thresholds = (
        {getattr(lab_criteria.get_for_line(line), criterion_name) for line in summaries.line.unique()}
        if criterion_name
        else set()
    )
    chart = plates.render_time_series_chart(
        summaries,
        column,
        thresholds.pop() if len(thresholds) == 1 else None,
        selected_well=selected_well or "",
    )
    show_well_chart(
        chart, "courses", lambda well_name: st.session_state.update({f"picked-{vessel.key}": well_name})
    )
