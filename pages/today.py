"""The Today page: the cultures' work list, completed actions, and records to approve."""

import streamlit as st

from cellqc.services.cultures.vessels import count_unplaced_images, list_vessels
from cellqc.services.cultures.well_summaries import list_outdated_well_images
from cellqc.services.projects.templates import is_culture_project
from cellqc.ui.classify.measurement_widgets import ensure_measured
from cellqc.ui.common.page import get_title_row, show_page
from cellqc.ui.plates import history
from cellqc.ui.today import criteria, directory_watch, record, task_list

with show_page("Today") as project:
    with get_title_row():
        views = ["To do", "Done", "Records"] if is_culture_project(project) else ["To do"]
        view = st.segmented_control(
            "View", views, default="To do", required=True, label_visibility="collapsed"
        )
        st.space("stretch")
        criteria.show_criteria_button(project)
        directory_watch.show_watch_form(project)
    with st.container():
        directory_watch.show_watches(project)
    if not is_culture_project(project):
        st.info(
            "This project is not of cultures, so nothing is passaged. Its wells and their grades are on Plates."
        )
        st.page_link("pages/plates.py", label="Open Plates", icon=":material/arrow_forward:")
    elif view == "Records":
        record.show_records(project)
    elif view == "Done":
        if not history.show_change_history(project, "action", max_count=100):
            st.info("Nothing has been ticked off yet.")
    elif list_vessels(project):
        with st.container():
            ensure_measured(project, list_outdated_well_images(project))
        task_list.show_work_list(project)
    elif count_unplaced_images(project):
        st.info(
            "No image has a well yet, so there is no culture to follow. Place them by clicking wells on a map."
        )
        st.page_link("pages/plates.py", label="Place the photographs", icon=":material/arrow_forward:")
    else:
        st.info(
            "Add images of your plates, or watch the imager's folder, and this page lists what each well needs."
        )
        st.page_link("pages/classify.py", label="Add images", icon=":material/upload:")
