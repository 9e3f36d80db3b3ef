"""The Plates page: plate maps, time courses, layouts and the comparison of cell lines."""

import streamlit as st

from cellqc.services.cultures.vessels import (
    count_unplaced_images,
    get_culture_image_ids,
    get_cultures,
    list_vessels,
)
from cellqc.services.cultures.well_summaries import get_well_summaries
from cellqc.services.projects.templates import is_culture_project
from cellqc.ui.classify.measurement_widgets import ensure_measured
from cellqc.ui.common.page import get_title_row, show_page
from cellqc.ui.plates import layout, manual_placement, overview, plate_map

with show_page("Plates") as project:
    vessels = {vessel.key: vessel for vessel in list_vessels(project)}
    if not vessels and not count_unplaced_images(project):
        st.info("There are no images yet. Add some, and their wells and times are read from their names.")
        st.page_link("pages/classify.py", label="Add images", icon=":material/upload:")
        st.stop()
    with get_title_row():
        vessel = plate_map.show_vessel_menu(vessels)
        views = [
            "Map",
            *["Over time"] * is_culture_project(project),
            "Table",
            "Lines",
            "Layout",
            "Place by hand",
        ]
        # The default view is fixed for the session, so that assigning the first image to a well does not
        # change it.
        default_view = st.session_state.setdefault("first-view", views[0] if vessels else views[-1])
        view = st.segmented_control(
            "View", views, default=default_view, required=True, label_visibility="collapsed"
        )
    if view == "Place by hand":
        manual_placement.show_manual_placement(project, list(vessels.values()))
    elif view == "Layout":
        layout.show_layout(project, vessel)
    elif vessel is None:
        st.info("No image has a well yet. Place them by hand, or give a table under Layout.")
    elif view == "Lines":
        overview.show_line_comparison(project)
    else:
        cultures = get_cultures(project, vessel.key)
        with st.container():
            if is_culture_project(project):
                ensure_measured(project, get_culture_image_ids(project, cultures))
        summaries = get_well_summaries(project, cultures)
        if summaries.empty:
            st.info("This plate has been seeded, but not imaged yet.")
        elif view == "Map":
            plate_map.show_plate_map(project, vessel, summaries)
        elif view == "Over time":
            plate_map.show_time_courses(project, vessel, summaries)
        else:
            overview.show_well_table(project, summaries)
