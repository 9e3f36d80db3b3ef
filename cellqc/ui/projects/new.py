"""Start a project from a template, or open the template's synthetic demo."""

import uuid
from dataclasses import replace

import streamlit as st

from cellqc import registry
from cellqc.services.projects import Project
from cellqc.services.projects.templates import (
    TEMPLATES,
    ProjectTemplate,
    create_project_from_template,
    replace_template_classes,
)
from cellqc.ui.common.session import get_author, select_project
from cellqc.ui.common.text import escape_markdown

_GRADING_UNIT_TITLES = {None: "Whole fields", "colonies": "Single colonies"}


def show_new_project() -> None:
    templates_by_title = {template.title: template for template in TEMPLATES}
    template_column, form_column = st.columns([2, 3], gap="large")
    summaries = [template.summary for template in TEMPLATES]
    template = templates_by_title[
        template_column.radio("What do you grade?", list(templates_by_title), captions=summaries)
    ]
    form_id = st.session_state.setdefault("start-form", uuid.uuid4().hex)
    with form_column:
        with st.container(border=True):
            st.markdown("**Look around first**  \nThe demo has synthetic images, and needs no download.")
            if st.button("Open the demo", type="primary", icon=":material/play_arrow:"):
                _switch_to_project(_open_demo_once(form_id, template))
        with st.container(border=True):
            st.markdown("**Use your own images**")
            _show_project_form(form_id, template)


def _show_project_form(form_id: str, template: ProjectTemplate) -> None:
    name = st.text_input("Project name", placeholder=template.title, max_chars=80)
    class_names = st.multiselect(
        "Classes",
        template.classes,
        template.classes,
        accept_new_options=True,
        placeholder="Type each class, or let your labels name them",
    )
    template = replace_template_classes(template, class_names)
    if template.has_cultures and not template.segmenter_name:
        regions = st.radio(
            "Give a grade to",
            _GRADING_UNIT_TITLES,
            format_func=_GRADING_UNIT_TITLES.__getitem__,
            horizontal=True,
        )
        template = replace(template, segmenter_name=regions)
    else:
        grading_unit = (
            registry.get_entry("finder", template.segmenter_name).title
            if template.segmenter_name
            else "Whole images"
        )
        st.caption(f"What is graded: {grading_unit.lower()}.")
    if template.critical_error:
        st.caption(escape_markdown("The mistake most feared: {} called {}.".format(*template.critical_error)))
    if st.button("Start the project", key=f"start-{form_id}"):
        _switch_to_project(_create_project_once(form_id, template, name))


@st.cache_resource(max_entries=20, show_spinner=False)
def _create_project_once(form_id: str, _template: ProjectTemplate, _name: str) -> Project:
    """Create one project for each `form_id`, even if the two runs of a double click overlap."""
    return create_project_from_template(_template, get_author(), _name)


@st.cache_resource(max_entries=20, show_spinner=False)
def _open_demo_once(form_id: str, _template: ProjectTemplate) -> Project:
    # Imported lazily: the demo imports the machine learning libraries, which would slow every other page.
    from cellqc.demo.projects import open_demo_project

    return open_demo_project(_template, get_author())


def _switch_to_project(project: Project) -> None:
    select_project(project)
    st.switch_page("pages/classify.py")
