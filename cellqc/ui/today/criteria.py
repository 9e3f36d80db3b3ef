"""The dialog that sets the lab's acceptance criteria, for all cell lines or for one."""

import streamlit as st

from cellqc.cultures.criteria import CultureCriteria
from cellqc.metadata.tables import normalize_text
from cellqc.services.cultures.vessels import list_cell_lines
from cellqc.services.cultures.well_summaries import get_lab_criteria, set_grade_criterion, set_line_criteria
from cellqc.services.projects import Project
from cellqc.services.projects.classes import get_class_names
from cellqc.services.projects.settings import get_settings
from cellqc.services.projects.templates import is_culture_project
from cellqc.ui.common.session import get_author, handle_errors


def show_criteria_button(project: Project) -> None:
    if st.button("Limits", icon=":material/tune:"):
        _show_criteria_dialog(project)


@st.dialog("Limits", width="medium")
def _show_criteria_dialog(project: Project) -> None:
    lab_criteria, has_cultures = get_lab_criteria(project), is_culture_project(project)
    lines = ["", *list_cell_lines(project)]
    line = (
        st.selectbox("For", lines, format_func=lambda option: f"Line {option}" if option else "All lines")
        if has_cultures
        else ""
    )
    current_criteria = lab_criteria.get_for_line(line)
    with st.form(f"limits-{line}", border=False), handle_errors():
        entered_values = {}
        if has_cultures:
            with st.container(horizontal=True, wrap=False, vertical_alignment="bottom"):
                entered_values["passage_confluence"] = _show_percent_input(
                    "Passage at this confluence (%)", current_criteria.passage_confluence
                )
                entered_values["cleanup_threshold"] = _show_percent_input(
                    "Clean up above this differentiated (%)", current_criteria.cleanup_threshold
                )
                entered_values["discard_threshold"] = _show_percent_input(
                    "Discard above this differentiated (%)", current_criteria.discard_threshold
                )
            with st.container(horizontal=True, wrap=False, vertical_alignment="bottom"):
                for name, label in (
                    ("max_doubling_hours", "Growth is slow above this doubling time (hours)"),
                    ("max_days_between_scans", "Most days between scans"),
                ):
                    entered_values[name] = st.number_input(
                        label, 0.0, 1000.0, float(getattr(current_criteria, name)), 1.0, "%g"
                    )
        if not line:
            with st.container(horizontal=True, wrap=False, vertical_alignment="bottom"):
                bad_classes = st.multiselect(
                    "Grades that count as bad", get_class_names(project), lab_criteria.bad_classes
                )
                max_bad_fraction = _show_percent_input(
                    "Most fields graded bad in a well (%)", get_settings(project).max_bad_fraction
                )
            if has_cultures:
                st.caption("Grades decide only for a well whose differentiated share has not been measured.")
        with st.container(horizontal=True):
            is_saving = st.form_submit_button("Save", type="primary")
            is_resetting = normalize_text(line) in lab_criteria.by_line and st.form_submit_button(
                "Use the limits of all lines"
            )
        if (
            is_resetting
            or is_saving
            and CultureCriteria(**entered_values) != current_criteria
            and has_cultures
        ):
            set_line_criteria(
                project, line, None if is_resetting else CultureCriteria(**entered_values), get_author()
            )
        if is_saving and not line:
            set_grade_criterion(project, bad_classes, max_bad_fraction, get_author())
        if is_saving or is_resetting:
            st.rerun()


def _show_percent_input(label: str, fraction: float) -> float:
    """Show `fraction` as an editable percentage, and return the entered value as a fraction."""
    return round(st.number_input(label, 0.0, 100.0, round(100.0 * fraction, 6), 5.0, "%g") / 100, 9)
