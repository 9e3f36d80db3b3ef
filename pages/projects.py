"""The Projects page: create, export, restore and delete projects."""

import streamlit as st

from cellqc.ui.common.page import show_page
from cellqc.ui.projects import new as new_project
from cellqc.ui.projects.admin import show_project_admin, show_restore_form

with show_page("Projects") as project:
    show_project_admin(project)
    st.divider()
    new_project.show_new_project()
    show_restore_form()
